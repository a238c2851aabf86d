"""The audit's measuring step: the verdict, each method's accuracy, and what to beware of."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np

from clipdebias.auditing.advice import Advice
from clipdebias.auditing.blend import PROMPTS
from clipdebias.auditing.findings import MODEL, Findings, Method, Tally, Verdict
from clipdebias.auditing.heads import PLAIN, Head
from clipdebias.auditing.looking import FEWEST_SAMPLED
from clipdebias.auditing.own_model import Examined
from clipdebias.auditing.preparation import Prepared
from clipdebias.discovery.clues import Clues
from clipdebias.discovery.evidence import FEWEST_IN_CLASS
from clipdebias.discovery.leaning import labels_of
from clipdebias.discovery.search import Discovery
from clipdebias.discovery.shortcut import Shortcut
from clipdebias.discovery.suspects import Suspect
from clipdebias.io.names import SPLITS
from clipdebias.metrics import GroupReport, group_report

_FEWEST_ROWS = 100  # that can clear a set


def measure(
    data: Prepared,
    in_data: Discovery,
    examined: Examined,
    heads: Mapping[str, Head],
    method: str,
    advice: Advice,
    settings: dict[str, object],
) -> Findings:
    clues, found, is_test = data.clues, examined.found, ~in_data.rows
    scored = is_test if is_test.any() and not examined.is_users else found.rows
    answers = {name: head.answers for name, head in heads.items()}
    answers |= {MODEL: labels_of(examined.scores)} if examined.is_users else {}
    groups, names = group_names(found, len(scored))[scored], np.append(clues.names, "")
    labels = _labels_used(in_data.to_remove)
    methods = {
        name: Method(
            name,
            {PLAIN: "class", PROMPTS: "class names", MODEL: "unknown"}.get(name, labels),
            {PLAIN: "class", MODEL: "unknown"}.get(name, labels),
            _report(names[clues.classes[scored]], names[codes[scored]], groups),
            heads[name].weights if name in heads else {},
        )
        for name, codes in answers.items()
    }
    compared = {name: answers[name] for name in (MODEL, PLAIN, method) if name in answers}

    split = data.rows.split
    split = np.full(len(scored), "train") if split is None else split[data.labelled]
    notes = _cautions(methods[PLAIN].report, found, advice, data.skipped)
    if "validation" in split and method != PLAIN:
        notes.append("The plain classifier was fitted on train, and the others on validation too.")
    if examined.is_users:
        notes += _about_model(split, scored, in_data)
    return Findings(
        verdict=_verdict(found, clues.classes[found.rows], data.sample),
        shortcuts=found.having("confounded", "shortcut"),
        harmless=found.having("harmless"),
        undecided=found.having("too few"),
        harder=found.having("harder"),
        tallies={one: _tallies(one, clues, compared, scored) for one in found.findings},
        examined=_examined(clues),
        grouped_by=[one.name for one in _grouping(found)],
        estimated=any(one.is_estimate for one in _grouping(found)),
        scored_on="test" if is_test[scored].all() else "folds",
        methods=[methods[name] for name in heads],
        chosen=methods[method],
        model=methods.get(MODEL),
        counts={name: int((split == name).sum()) for name in SPLITS},
        sample=data.sample,
        advice=advice,
        skipped=data.skipped,
        notes=data.notes + notes,
        settings=settings,
    )


def group_names(found: Discovery, count: int) -> np.ndarray:
    """Each row's values of what the user named, or else of the two strongest shortcuts."""
    columns = [np.array([*one.levels, "unknown"], object)[one.values] for one in _grouping(found)]
    return np.array(list(map(", ".join, zip(*columns, strict=True))) or ["all"] * count, object)


def _grouping(found: Discovery) -> Sequence[Suspect | Shortcut]:
    named = {suspect.name: suspect for suspect in reversed(found.named)}
    return list(reversed(named.values()))[:2] or found.having("shortcut")[:2]


def _tallies(
    one: Shortcut, clues: Clues, answers: Mapping[str, np.ndarray], scored: np.ndarray
) -> dict[str, Tally]:
    is_common, is_rare = (np.isin(clues.names, side) for side in (one.common_in, one.rare_in))
    rows = scored & (one.values >= 0) & (is_common | is_rare)[clues.classes]
    cells = (2 * is_rare[clues.classes] + (one.values != one.levels.index(one.level)))[rows]

    def count(are_counted: np.ndarray) -> np.ndarray:
        return np.bincount(cells[are_counted[rows]], minlength=4).reshape(2, 2)

    return {name: Tally(count(its == clues.classes), count(rows)) for name, its in answers.items()}


def _examined(clues: Clues) -> list[str]:
    kinds = {
        "hidden concepts in the embeddings": True,
        "the background": clues.parts is not None,
        "colour, brightness, sharpness and noise": clues.statistics is not None,
        "each file's size, format and camera": bool(clues.facts),
        f"{len(clues.columns):,} other column(s)": bool(clues.columns),
        "your prompts": bool(clues.prompts),
    }
    return [kind for kind, is_there in kinds.items() if is_there]


def _verdict(found: Discovery, classes: np.ndarray, sample: tuple[int, int] | None) -> Verdict:
    for one in found.findings:
        if one.status != "harder" and one.status != "harmless":
            return one.status
    sizes = np.unique(classes, return_counts=True)[1]
    is_small = len(classes) < _FEWEST_ROWS or np.median(sizes) < FEWEST_IN_CLASS or len(sizes) < 2
    is_small |= bool(sample and sample[0] < FEWEST_SAMPLED)  # the whole may have more exceptions
    return "too few" if is_small else "no shortcut"


def _labels_used(shortcuts: list[Shortcut]) -> str:
    columns = [one.name for one in shortcuts if one.source == "column"]
    return " and ".join(["class", *columns])


def _report(truth: np.ndarray, answers: np.ndarray, groups: np.ndarray) -> GroupReport:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\d+ group\(s\) have no rows")  # `_cautions` says so
        return group_report(truth, answers, attribute=groups)


def _about_model(split: np.ndarray, scored: np.ndarray, in_data: Discovery) -> list[str]:
    notes = []
    if not scored.all():
        where = "" if "train" in split[scored] else ", outside the train split"
        notes.append(
            f"Your model was judged on the {scored.sum():,} images that it answered{where}."
        )
    if names := [one.name for one in in_data.having("confounded", "shortcut")]:
        notes.append(f"In the training images, the label goes with: {', '.join(names)}.")
    return notes


def _cautions(
    report: GroupReport, found: Discovery, advice: Advice, skipped: list[str]
) -> list[str]:
    notes = []
    if len(thin := np.flatnonzero(report.counts < FEWEST_IN_CLASS)):
        groups = (report.groups[index] for index in thin[:4])
        names = ", ".join(f"{label} / {value}".removesuffix(" / all") for label, value in groups)
        notes.append(
            f"{len(thin):,} group(s) have under {FEWEST_IN_CLASS} scored images, too few to "
            f"judge: {names}{', ...' if len(thin) > 4 else '.'}"
        )
    if found.restating:
        notes.append(
            "These columns were taken for the label under another name, or for guesses at it: "
            f"{', '.join(found.restating[:10])}. If one is neither, name it as an attribute."
        )
    if found.unmatched:
        notes.append(f"No suspect is called {found.unmatched[0]!r}, which was to be ignored.")
    if crossing := len(advice.crossing):
        notes.append(
            f"{crossing:,} set(s) of copies or near-copies cross the given split, which flatters "
            "every score. copies.csv lists them."
        )
    if conflicting := len(advice.conflicting):
        notes.append(
            f"{conflicting:,} picture(s) are filed under several classes. conflicts.csv lists them."
        )
    if skipped:
        notes.append(f"{len(skipped):,} unreadable image(s) were skipped. results.json lists them.")
    return notes
