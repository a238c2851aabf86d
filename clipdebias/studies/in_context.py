"""`clipdebias bench demonstrations`: choosing a language model's examples for a text task."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from clipdebias.demonstrations import LanguageModel, LatentConcepts
from clipdebias.demonstrations.language_model import Direction, Example
from clipdebias.io.tables import read_table
from clipdebias.studies.results import percent, section

_SHOTS, _CANDIDATES = 4, 100


@dataclass(frozen=True)
class Trial:
    """One seed's test examples, and for each method the demonstrations of each (or of all)."""

    test: list[Example]
    chosen: dict[str, list[list[Example]]]


def bench_demonstrations(
    root: Path, models: Sequence[str], steps: int, questions: int, seeds: int
) -> Iterator[str]:
    """The first model chooses the demonstrations, and each model uses them."""
    train, test = (_examples(root / f"{part}.csv") for part in ("train", "test"))
    labels = sorted({label for _, label in train})
    directions: tuple[Direction, ...] = "label_to_text", "text_to_label"
    for direction in directions:
        concepts = LatentConcepts(LanguageModel(models[0], direction), steps=steps)
        concepts.fit({"task": train})
        trials = [_trial(concepts, train, test, questions, seed) for seed in range(seeds)]
        rows: dict[str, dict[str, str]] = defaultdict(dict)
        for name in models:
            model = LanguageModel(name, direction)
            for method in trials[0].chosen:
                rows[method][name] = percent(_accuracy(model, t, method, labels) for t in trials)
        yield section(
            f"Demonstrations, {direction.replace('_', ' ')}",
            [{"Chosen by": method} | cells for method, cells in rows.items()],
            f"Accuracy in percent, with {_SHOTS} of {_CANDIDATES} labelled candidates, over "
            f"{seeds} seeds of {questions} test texts.",
            f"{models[0]} learnt the concept in {steps} steps.",
        )


def _trial(
    concepts: LatentConcepts, train: list[Example], test: list[Example], questions: int, seed: int
) -> Trial:
    rng = np.random.default_rng(seed)
    pool = [train[row] for row in rng.permutation(len(train))[:_CANDIDATES]]
    asked = [test[row] for row in rng.permutation(len(test))[:questions]]
    words = TfidfVectorizer().fit(text for text, _ in train)
    ours, theirs = (words.transform(text for text, _ in part) for part in (asked, pool))
    similar = np.argsort((ours @ theirs.T).toarray(), axis=1)[:, -_SHOTS:]
    picks = {
        "random": [range(min(_SHOTS, len(pool)))],
        "similarity (TF-IDF)": similar.tolist(),
        "latent concept": [concepts.select(pool, _SHOTS)],
    }
    return Trial(
        asked, {m: [[pool[r] for r in rows] for rows in sets] for m, sets in picks.items()}
    )


def _accuracy(model: LanguageModel, trial: Trial, method: str, labels: list[str]) -> float:
    texts, truth = zip(*trial.test, strict=True)
    sets = trial.chosen[method]
    batches = [texts] if len(sets) == 1 else [[text] for text in texts]
    answers = [model.classify(b, labels, shown) for b, shown in zip(batches, sets, strict=True)]
    return float(np.mean(np.concatenate(answers) == truth))


def _examples(file: Path) -> list[Example]:
    return list(zip(*read_table(file, ["text", "label"]).columns.values(), strict=True))
