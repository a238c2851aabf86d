"""Dividing rows into train, validation and test."""

import numpy as np

SPLITS = ("train", "validation", "test")
_HELD_OUT = 0.2


def complete_split(
    given: np.ndarray | None, strata: np.ndarray, clusters: np.ndarray, seed: int
) -> np.ndarray:
    """Carve a fifth of the training rows for each of validation and test that `given` lacks.

    Each stratum is divided alike, and keeps at least one row in train. The training rows of a
    cluster stay together.
    """
    split = np.array(["train"] * len(strata) if given is None else given, "U10")
    missing = [name for name in ("test", "validation") if name not in split]
    train = np.flatnonzero(split == "train")
    _, first, members, sizes = np.unique(
        clusters[train], return_index=True, return_inverse=True, return_counts=True
    )
    sides, stratum_of = split[train[first]], strata[train[first]]
    rng = np.random.default_rng(seed)
    for stratum in np.unique(stratum_of):
        order = rng.permutation(np.flatnonzero(stratum_of == stratum))
        share = max(1, round(_HELD_OUT * sizes[order].sum()))
        # A cluster too large for a held-out part goes last, and so stays in train.
        order = order[np.argsort(sizes[order] > share, kind="stable")]
        for name in missing:
            taken = min(len(order) - 1, int(np.searchsorted(sizes[order].cumsum(), share)) + 1)
            sides[order[:taken]], order = name, order[taken:]
    split[train] = sides[members]
    return split
