"""`clipdebias bench daquar`: ATE-D and TE-D on questions whose priors change."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from clipdebias.datasets.daquar import changing_priors, load_daquar
from clipdebias.encoding.encoder import Encoder
from clipdebias.metrics import question_part, sufficiency
from clipdebias.probes import ATED, TED, MLPProbe
from clipdebias.studies.results import percent, section


def bench_daquar(encoder: Encoder, root: Path, seeds: int) -> Iterator[str]:
    table = load_daquar(root)
    X = np.stack([encoder.images(table["path"]), encoder.texts(table["question"])], axis=1)
    answer = table["answer"].to_numpy(str)
    changed = changing_priors(table["question_type"], table["answer"])
    shuffled = np.random.default_rng(0).permutation(changed)
    blind = question_part(X, X[~changed, 0].mean(axis=0))

    rows, confounded = [], []
    for name, method, pairs, test in (
        ("question only, on a random split", MLPProbe, blind, shuffled),
        ("question only", MLPProbe, blind, changed),
        ("baseline", MLPProbe, X, changed),
        ("ATE-D", ATED, X, changed),
        ("TE-D", TED, X, changed),
    ):
        heads = [
            method(random_state=seed).fit(pairs[~test], answer[~test]) for seed in range(seeds)
        ]
        hits = np.array([head.predict(pairs[test]) == answer[test] for head in heads])
        kinds = table["answer_type"].to_numpy()[test]
        by_kind = {
            kind.title(): percent(hits[:, kinds == kind].mean(axis=1))
            for kind in sorted(set(table["answer_type"]))
        }
        scores = [
            sufficiency(h.predict_proba(blind[test]), h.predict_proba(pairs[test])) for h in heads
        ]
        overall = {"Method": name, "Overall": percent(hits.mean(axis=1))}
        rows.append(overall | by_kind | {"Question's sufficiency": f"{np.mean(scores):.2f}"})
        confounded += [h.predict_from_confounder(X[test]) for h in heads if isinstance(h, TED)]

    shared = len(set(table["path"][changed]) & set(table["path"][~changed]))
    yield section(
        "DAQUAR with changing priors",
        rows,
        f"Percent, on {changed.sum():,} test questions of {len(table):,}; {seeds} seed(s). The two "
        f"sides share {shared:,} of {table['path'].nunique():,} images.",
        "Answers are used to fit. Settings are fixed, and no label is used to predict.",
    )
    yield _confounder_answers(np.concatenate(confounded), answer[~changed], answer[changed])


def _confounder_answers(predicted: np.ndarray, train: np.ndarray, test: np.ndarray) -> str:
    parts = {"Confounder": predicted, "Train": train, "Test": test}
    shares = pd.DataFrame({n: pd.Series(v).value_counts(normalize=True) for n, v in parts.items()})
    rows = [
        {"Answer": str(name)} | {str(part): percent([share]) for part, share in row.items()}
        for name, row in shares.fillna(0).nlargest(5, "Confounder").iterrows()
    ]
    return section("What TE-D's confounder answers", rows, "Percent of all answers.")
