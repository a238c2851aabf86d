"""`audit`: compare classifiers, choose one on validation, and score test once."""

import os
import platform
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clipdebias import __version__
from clipdebias._utils.labels import group_codes, group_members
from clipdebias.auditing.candidates import Candidate, fit_candidates
from clipdebias.auditing.classifier import Classifier
from clipdebias.auditing.findings import Findings, Method, Mistake
from clipdebias.auditing.predict import prediction_columns
from clipdebias.auditing.preparation import Options, Prepared, prepare
from clipdebias.auditing.result import Audit, require_audit_folder
from clipdebias.auditing.shortcut import weigh_evidence
from clipdebias.auditing.words import shortcut_words
from clipdebias.encoding.encoder import Encoder
from clipdebias.encoding.sources import BadImageError
from clipdebias.io.reading import load_labelled
from clipdebias.io.splits import SPLITS
from clipdebias.metrics import GroupReport, attribute_sufficiency, group_report, group_shares
from clipdebias.probes.base import class_scores
from clipdebias.probes.selection import selection_score

_LIBRARIES = ("numpy", "scikit-learn", "torch", "open_clip_torch", "pillow", "faiss-cpu")
_SHOWN_MISTAKES = 12
_FEW_ROWS = 10


def audit(
    data: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    label: Any = None,
    attribute: Any = None,
    split: Any = None,
    subject: str | None = None,
    shortcut: str | Sequence[str] = (),
    embeddings: Any = None,
    encoder: Encoder | Options | None = None,
    seed: int = 0,
) -> Audit:
    """Look for a shortcut in labelled images, and fit a classifier that avoids it.

    Parameters
    ----------
    data
        A folder with a subfolder for each class; a table or DataFrame with a `path` column; or
        embeddings, as an array or as `clipdebias embed` stored them.
    out
        A folder for the report, the results and the classifier.
    label, attribute, split
        A column's name, or a value for each row. Columns with these names are found unasked.
    subject
        A noun for what every class is, such as "bird". The rest of a picture is its background,
        which is the suspect if there is no attribute or prompt. It is then guessed if not given.
    shortcut
        Prompts for the suspect's values, such as "a photo of a man" and "a photo of a woman".
    embeddings
        Ready embeddings for a folder or a table: an array in its order, or stored ones.
    encoder
        An `Encoder`, or a dictionary of its options. By default `Encoder()`, or the one that
        stored embeddings record.
    """
    if out is not None:
        require_audit_folder(Path(out))
    prompts = [shortcut] if isinstance(shortcut, str) else list(shortcut)
    if prompts and attribute is not None:
        raise ValueError("name the shortcut by an attribute or by prompts, not both")
    labelled = load_labelled(data, label, attribute, split, embeddings)
    if prompts:  # which were asked for, unlike a column that happens to be there
        labelled = replace(labelled, columns={}, named=[])
    ready = prepare(labelled, encoder or {}, subject, prompts, seed)

    given = {"data": data, "label": label, "attribute": attribute, "split": split}
    settings: dict[str, Any] = {
        name: _recorded(v) for name, v in (given | {"embeddings": embeddings}).items()
    }
    settings |= {"subject": ready.subject, "shortcut": prompts, "seed": seed}
    settings["encoder"] = ready.encoder.description() if ready.encoder else None
    settings["versions"] = {"clipdebias": __version__, "python": platform.python_version()}
    settings["versions"] |= {name: version(name) for name in _LIBRARIES}
    notes = []
    if ready.subject and not subject:
        notes.append(f"The subject was taken to be {ready.subject!r}. If that is wrong, name it.")
    result = _compare(
        ready, settings, notes, attribute if isinstance(attribute, str) else None, seed
    )
    if out is not None:
        result.save(out)
    return result


def _compare(
    ready: Prepared, settings: dict[str, Any], notes: list[str], suspect: str | None, seed: int
) -> Audit:
    classes, shortcut, encoder = ready.classes, ready.shortcut, ready.encoder
    train, validation, test = (ready.split == name for name in SPLITS)
    candidates = fit_candidates(
        ready.features, ready.names, classes, shortcut, train, encoder, seed
    )
    classifiers = [_deployable(candidate, ready, settings["encoder"]) for candidate in candidates]
    chances = [
        c.proba_from_embeddings(ready.features[c.features], encoder=c.encoder) for c in classifiers
    ]
    answers = [probabilities.argmax(axis=1) for probabilities in chances]

    best = _choose(ready, answers)

    methods = [
        Method(
            candidate.name,
            candidate.fit_labels,
            _report(ready, answer, validation),
            _report(ready, answer, test),
            _sufficiency(candidate, ready),
        )
        for candidate, answer in zip(candidates, answers, strict=True)
    ]
    copies = [rows for rows in group_members(ready.clusters) if len(rows) > 1]
    crossing = [rows for rows in copies if len(set(ready.split[rows])) > 1]
    findings = Findings(
        evidence=weigh_evidence(shortcut, classes, train, ~train, answers[0] == classes),
        shortcut=suspect or shortcut.name,
        estimated=shortcut.estimated,
        select_labels="class and attribute" if shortcut.source == "attribute" else "class",
        methods=methods,
        chosen=methods[best],
        words=_words(ready),
        mistakes=_mistakes(ready, methods[0].test, chances[0], answers[best]),
        counts={name: int((ready.split == name).sum()) for name in SPLITS},
        duplicates=sum(map(len, copies)),
        crossing=[[(ready.paths[r], str(ready.split[r])) for r in rows] for rows in crossing],
        notes=notes + _cautions(methods[0].test, len(crossing)),
        settings=settings,
    )
    columns = prediction_columns(classifiers[best], ready.paths, chances[best])
    columns |= {"plain_label": ready.names[answers[0]], "truth": ready.names[classes]}
    columns |= {"group": shortcut.values, "split": ready.split}
    # Objects, as the string type of pandas cannot hold every file name.
    predictions = pd.DataFrame(columns, dtype=object).astype({"probability": float})
    return Audit(findings, classifiers[best], predictions)


def _choose(ready: Prepared, answers: list[np.ndarray]) -> int:
    """The position of the best answers on validation. The first are the plain probe's."""
    classes, train, held = ready.classes, ready.split == "train", ready.split == "validation"
    groups = group_codes(classes[held], ready.shortcut.values[held])
    scores = [selection_score((answer == classes)[held], groups) for answer in answers]
    evidence = weigh_evidence(ready.shortcut, classes, train, held, answers[0] == classes)
    if evidence.strength[1] > evidence.chance and evidence.verdict != "no shortcut":
        # Small groups are noisy, so here the plain probe must win by a standard error.
        worst, mean = scores[0]
        scores[0] = worst - (worst * (1 - worst) / np.bincount(groups).min()) ** 0.5, mean
    return scores.index(max(scores))


def _deployable(candidate: Candidate, ready: Prepared, encoder: Any) -> Classifier:
    head = candidate.head
    return Classifier(
        ready.names,
        weights=class_scores(head.coef_.T).T.astype(float),
        intercepts=class_scores(head.intercept_[None])[0].astype(float),
        encoder=encoder,
        features=candidate.features,
        subject=None if candidate.features == "whole" else ready.subject,
        normalize=encoder is not None,
        method=candidate.name,
    )


def _report(ready: Prepared, answers: np.ndarray, rows: np.ndarray) -> GroupReport:
    """With the groups that `rows` has weighted as in training."""
    truth, values, train = ready.names[ready.classes], ready.shortcut.values, ready.split == "train"
    shares = group_shares(truth[train], attribute=values[train])
    present = group_shares(truth[rows], attribute=values[rows])
    weights = {group: shares.get(group, 0) + 1e-12 for group, share in present.items() if share}
    weights = dict.fromkeys(shares, 0.0) | weights
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\d+ group\(s\) have no rows")  # `_cautions` says so
        predicted = ready.names[answers[rows]]
        return group_report(truth[rows], predicted, attribute=values[rows], weights=weights)


def _sufficiency(candidate: Candidate, ready: Prepared) -> float:
    X, train = ready.features[candidate.features], ready.split == "train"
    values = ready.shortcut.values[train]
    if len(np.unique(values)) > X.shape[1]:
        return float("nan")
    seen = X[train], ready.classes[train], values
    return attribute_sufficiency(candidate.head, X[ready.split == "test"], train=seen)


def _words(ready: Prepared) -> dict[str, list[str]]:
    train = ready.split == "train"
    values, codes = np.unique(ready.shortcut.values[train], return_inverse=True)
    if ready.encoder is None or len(values) < 2:
        return {}
    is_background = ready.shortcut.source == "background"
    rows = ready.features["background" if is_background else "whole"][train]
    words = shortcut_words(ready.encoder, rows, ready.classes[train], codes)
    return dict(zip(values.tolist(), words, strict=True))


def _mistakes(
    ready: Prepared, before: GroupReport, chances: np.ndarray, after: np.ndarray
) -> list[Mistake]:
    """The plain probe's most confident errors in its worst group, of those that can be shown."""
    label, value = before.worst_group
    in_group = (ready.names[ready.classes] == label) & (ready.shortcut.values == value)
    answers, masks, mistakes = chances.argmax(axis=1), ready.features.get("masks"), []
    rows = np.flatnonzero(in_group & (ready.split == "test") & (answers != ready.classes))
    for row in rows[np.argsort(-chances[rows].max(axis=1))][:_SHOWN_MISTAKES]:
        if ready.encoder is None:
            break
        with suppress(BadImageError):  # ready embeddings may have outlived their files
            (pixels,) = ready.encoder.crops([ready.paths[row]])
            said = str(ready.names[answers[row]]), str(ready.names[after[row]])
            mask = None if masks is None else masks[row]
            mistakes.append(Mistake(ready.paths[row], *said, pixels, mask))
    return mistakes


def _cautions(test: GroupReport, crossing: int) -> list[str]:
    notes = []
    if len(thin := np.flatnonzero(test.counts < _FEW_ROWS)):
        names = (f"{' / '.join(map(str, test.groups[i]))} ({test.counts[i]})" for i in thin[:4])
        notes.append(
            f"{len(thin)} group(s) have fewer than {_FEW_ROWS} test images, so their accuracy is "
            f"not established: {', '.join(names)}{', ...' if len(thin) > 4 else '.'}"
        )
    if crossing:
        notes.append(
            f"{crossing} set(s) of copies or near-copies cross the given split, which flatters "
            "every score. results.json lists them."
        )
    return notes


def _recorded(argument: Any) -> str | None:
    if isinstance(argument, str | os.PathLike):
        return os.fspath(argument)
    return None if argument is None else f"a given {type(argument).__name__}"
