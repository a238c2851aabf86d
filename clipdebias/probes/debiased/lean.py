"""How far a head's out-of-fold scores still follow a shortcut.

A head that was fitted to ignore a shortcut still leans on it, because it learnt the shortcut's
direction from a few exceptions, and took their noise for the class. New rows show that lean.
"""

import numpy as np

from clipdebias._utils.classes import Classes

MOST_INDICATORS = 256  # the cost grows with their square


def lean_solver(
    sensed: np.ndarray, known: np.ndarray, classes: np.ndarray, caution: float = 1
) -> np.ndarray:
    """From scores to how much of each guess to subtract, so that no indicator moves them.

    `known` holds the shortcuts' indicators, and `sensed` linear guesses at them, out of fold.
    This is regression with the indicators as instruments, damped where they are weak: by half,
    where they explain `caution` times as much of the guesses as chance would.
    """
    if not sensed.shape[1]:
        return sensed.T
    guesses, indicators = (Classes(classes).centred(part.astype(float)) for part in (sensed, known))
    explained = indicators @ np.linalg.lstsq(indicators, guesses, rcond=1e-6)[0]
    damping = caution * known.shape[1] / len(known) * guesses.T @ guesses
    inverse = np.linalg.pinv(explained.T @ explained + damping, 1e-6, hermitian=True)
    return (inverse @ explained.T).astype(np.float32)
