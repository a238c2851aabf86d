"""`clipdebias bench easy-vqa`: ATE-D and TE-D where the wording nearly gives the answer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from clipdebias.datasets.easy_vqa import is_favoured, load_easy_vqa
from clipdebias.encoding.encoder import Encoder
from clipdebias.probes import ATED, TED, MLPProbe
from clipdebias.studies.results import paired_gain, percent, section

_METHODS = {"ATE-D": ATED, "TE-D": TED}
_BASELINE, _BALANCED = "baseline", "baseline, with each wording's answers drawn evenly"


def bench_easy_vqa(
    encoder: Encoder, root: Path, images: int, kept: Sequence[float], seeds: int
) -> Iterator[str]:
    parts = [load_easy_vqa(root, split, images) for split in ("train", "test")]
    table, is_test = pd.concat(parts), np.repeat([False, True], list(map(len, parts)))
    X = np.stack([encoder.images(table["path"]), encoder.texts(table["question"])], axis=1)
    rows = []
    for share in kept:
        scores = defaultdict(list)
        for seed in range(seeds):
            for name, pair in _trial(X, table, is_test, share, seed).items():
                scores[name].append(pair)
        baseline = np.array(scores[_BASELINE])
        for name, pairs in scores.items():
            usual, against = np.transpose(pairs)
            rows.append(
                {
                    "Kept": f"{share:.0%}",
                    "Method": name,
                    "With the prior": percent(usual),
                    "Against it": percent(against),
                    "Gain against it": paired_gain(against, baseline[:, 1]) * (name != _BASELINE),
                    "Fit": "answers and wordings" if name == _BALANCED else "answers",
                }
            )
    yield section(
        "easy-VQA with shifted priors",
        rows,
        f"Percent, on {is_test.sum():,} test questions about other images, over {seeds} seed(s). "
        "Gains have 95% intervals. Settings are fixed, and no label is used to predict.",
        "Each wording favours half of its answers. Of the training questions with the others, only "
        "the stated share is kept.",
    )


def _trial(
    X: np.ndarray, table: pd.DataFrame, is_test: np.ndarray, share: float, seed: int
) -> dict[str, list[float]]:
    """Each method's test accuracy on the favoured answers, and on the others."""
    rng, answer = np.random.default_rng([seed, 1]), table["answer"].to_numpy(str)
    favoured = is_favoured(table, seed)
    train = np.flatnonzero(~is_test & (favoured | (rng.random(len(table)) < share)))
    # The control that should gain: it is told what the shortcut is.
    rarity = 1 / table.iloc[train].groupby(["wording", "answer"])["answer"].transform("size")
    even = rng.choice(train, len(train), p=rarity / rarity.sum())
    fits = {_BASELINE: (MLPProbe, train)} | {name: (its, train) for name, its in _METHODS.items()}
    scores = {}
    for name, (method, rows) in (fits | {_BALANCED: (MLPProbe, even)}).items():
        head = method(random_state=seed).fit(X[rows], answer[rows])
        hits = head.predict(X[is_test]) == answer[is_test]
        scores[name] = [hits[favoured[is_test] == side].mean() for side in (True, False)]
    return scores
