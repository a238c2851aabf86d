"""`clipdebias bench demonstrations`: choosing a language model's examples for text tasks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from clipdebias.demonstrations import LanguageModel, LatentConcepts
from clipdebias.demonstrations.language_model import Direction, Example
from clipdebias.io.tables import read_table
from clipdebias.studies.results import paired_gain, percent, section

_SHOTS, _CANDIDATES = 4, 100


@dataclass(frozen=True)
class Trial:
    """One seed's test examples, and for each method the demonstrations of each (or of all)."""

    test: list[Example]
    labels: list[str]
    chosen: dict[str, list[list[Example]]]


def bench_demonstrations(
    root: Path,
    models: Sequence[str],
    label_first: bool | None,
    steps: int,
    questions: int,
    seeds: int,
) -> Iterator[str]:
    """The first model chooses the demonstrations, and each model uses them."""
    folders = [file.parent for file in sorted(root.glob("*/train.csv"))] or [root]
    train, test = (
        {folder.absolute().name: _examples(folder / f"{part}.csv") for folder in folders}
        for part in ("train", "test")
    )
    for is_first in (True, False) if label_first is None else [label_first]:
        direction: Direction = "label_to_text" if is_first else "text_to_label"
        concepts = LatentConcepts(LanguageModel(models[0], direction), steps=steps).fit(train)
        trials = {
            task: [
                _trial(concepts, task, train[task], test[task], questions, s) for s in range(seeds)
            ]
            for task in train
        }
        for name in models:
            yield section(
                f"Demonstrations for {name}, {direction.replace('_', ' ')}",
                _rows(LanguageModel(name, direction), trials),
                f"Accuracy in percent, with {_SHOTS} of {_CANDIDATES} labelled candidates, over "
                f"{seeds} seeds of {questions} test texts. Gains have 95% intervals.",
                f"{models[0]} learnt the concepts in {steps} steps.",
            )


def _rows(model: LanguageModel, trials: Mapping[str, list[Trial]]) -> list[dict[str, str]]:
    scores = {
        method: np.array([[_accuracy(model, t, method) for t in its] for its in trials.values()])
        for method in next(iter(trials.values()))[0].chosen
    }
    return [
        {"Chosen by": method}
        | dict(zip(trials, map(percent, its), strict=True))
        | {"Gain": paired_gain(its.flat, scores["random"].flat) * (method != "random")}
        for method, its in scores.items()
    ]


def _trial(
    concepts: LatentConcepts,
    task: str,
    train: list[Example],
    test: list[Example],
    questions: int,
    seed: int,
) -> Trial:
    rng = np.random.default_rng(seed)
    pool = [train[row] for row in rng.permutation(len(train))[:_CANDIDATES]]
    asked = [test[row] for row in rng.permutation(len(test))[:questions]]
    words = TfidfVectorizer().fit(text for text, _ in train)
    ours, theirs = (words.transform(text for text, _ in part) for part in (asked, pool))
    similar = np.argsort((ours @ theirs.T).toarray(), axis=1)[:, -_SHOTS:]
    scores = concepts.scores(pool, task)
    best = np.argsort(-scores, kind="stable")[:_SHOTS]
    order = concepts.select([pool[row] for row in best], _SHOTS, task)
    picks = {
        "random": [range(min(_SHOTS, len(pool)))],
        "similarity (TF-IDF)": similar.tolist(),
        "latent concept": [best[order].tolist()],
        "control: the concept's worst": [np.argsort(scores)[:_SHOTS].tolist()],
    }
    return Trial(
        asked,
        sorted({label for _, label in train}),
        {m: [[pool[r] for r in rows] for rows in sets] for m, sets in picks.items()},
    )


def _accuracy(model: LanguageModel, trial: Trial, method: str) -> float:
    texts, truth = zip(*trial.test, strict=True)
    sets = trial.chosen[method]
    batches = [texts] if len(sets) == 1 else [[text] for text in texts]
    answers = [
        model.classify(b, trial.labels, shown) for b, shown in zip(batches, sets, strict=True)
    ]
    return float(np.mean(np.concatenate(answers) == truth))


def _examples(file: Path) -> list[Example]:
    return list(zip(*read_table(file, ["text", "label"]).columns.values(), strict=True))
