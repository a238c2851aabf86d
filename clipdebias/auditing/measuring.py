"""The audit's measuring step: the verdict, each method's accuracy, and what to beware of."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np

from clipdebias._utils.labels import group_members
from clipdebias.auditing.blend import PROMPTS
from clipdebias.auditing.findings import Findings, Method, Verdict
from clipdebias.auditing.heads import PLAIN, Head
from clipdebias.auditing.preparation import Prepared
from clipdebias.discovery.evidence import FEWEST_IN_CLASS
from clipdebias.discovery.folds import NEVER_SEEN
from clipdebias.discovery.judging import Discovery
from clipdebias.discovery.shortcut import Shortcut
from clipdebias.discovery.suspects import Suspect
from clipdebias.io.names import SPLITS
from clipdebias.metrics import GroupReport, group_report

_FEWEST_ROWS = 100  # that can clear a set


def measure(
    data: Prepared,
    found: Discovery,
    heads: Mapping[str, Head],
    method: str,
    folds: np.ndarray,
    clusters: np.ndarray,
    settings: dict[str, object],
) -> Findings:
    clues, rows, is_test = data.clues, data.rows.take(data.labelled), folds == NEVER_SEEN
    scored = is_test if is_test.any() else ~is_test
    truth, groups = clues.names[clues.classes], group_names(found, len(folds))
    labels = _labels_used(found.having("shortcut"))
    methods = {
        name: Method(
            name,
            {PLAIN: "class", PROMPTS: "class names"}.get(name, labels),
            "class" if name == PLAIN else labels,
            _report(truth[scored], clues.names[head.answers[scored]], groups[scored]),
            head.weights,
        )
        for name, head in heads.items()
    }
    split = np.full(len(rows), "train") if rows.split is None else rows.split
    copies = [members for members in group_members(clusters) if len(members) > 1]
    crossing, conflicting = (
        [
            [(rows.paths[r], str(cells[r])) for r in its]
            for its in copies
            if len(set(cells[its])) > 1
        ]
        for cells in (split, truth)
    )
    notes = _cautions(methods[PLAIN].report, found, len(crossing), len(conflicting), data.skipped)
    if "validation" in split and method != PLAIN:
        notes.append("The plain classifier was fitted on train, and the others on validation too.")
    return Findings(
        verdict=_verdict(found, clues.classes[~is_test]),
        shortcuts=found.having("confounded", "shortcut"),
        harmless=found.having("harmless"),
        undecided=found.having("too few"),
        grouped_by=[one.name for one in _grouping(found)],
        estimated=any(one.is_estimate for one in _grouping(found)),
        scored_on="test" if is_test.any() else "folds",
        methods=list(methods.values()),
        chosen=methods[method],
        counts={name: int((split == name).sum()) for name in SPLITS},
        duplicates=sum(map(len, copies)),
        crossing=crossing,
        conflicting=conflicting,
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


def _verdict(found: Discovery, classes: np.ndarray) -> Verdict:
    gravest = found.findings[0].status if found.findings else "harmless"
    if gravest != "harmless":
        return gravest
    is_small = len(classes) < _FEWEST_ROWS or np.median(np.bincount(classes)) < FEWEST_IN_CLASS
    return "too few" if is_small else "no shortcut"


def _labels_used(shortcuts: list[Shortcut]) -> str:
    columns = [one.name for one in shortcuts if one.source == "column"]
    return " and ".join(["class", *columns])


def _report(truth: np.ndarray, answers: np.ndarray, groups: np.ndarray) -> GroupReport:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\d+ group\(s\) have no rows")  # `_cautions` says so
        return group_report(truth, answers, attribute=groups)


def _cautions(
    report: GroupReport, found: Discovery, crossing: int, conflicting: int, skipped: list[str]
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
            f"These columns fully divide the classes, and were taken to restate the label: "
            f"{', '.join(found.restating)}. If one does not, name it as an attribute."
        )
    if found.unmatched:
        notes.append(f"No suspect is called {found.unmatched[0]!r}, which was to be ignored.")
    if crossing:
        notes.append(
            f"{crossing:,} set(s) of copies or near-copies cross the given split, which flatters "
            "every score. results.json lists them."
        )
    if conflicting:
        notes.append(
            f"{conflicting:,} picture(s) are filed under several classes. results.json lists them."
        )
    if skipped:
        notes.append(f"{len(skipped):,} unreadable image(s) were skipped. results.json lists them.")
    return notes
