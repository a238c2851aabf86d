"""What an audit found, as data and in plain words."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from clipdebias.discovery.evidence import FEWEST_IN_CLASS
from clipdebias.discovery.shortcut import Shortcut
from clipdebias.metrics.groups import Group, GroupReport
from clipdebias.metrics.intervals import wilson

Verdict = Literal["shortcut", "no shortcut", "confounded", "too few"]


@dataclass(frozen=True, eq=False)
class Method:
    name: str
    fit_labels: str
    select_labels: str
    report: GroupReport  # out of fold, or on the given test split
    weights: dict[str, float]  # of its parts

    @property
    def worst(self) -> tuple[Group, float, float, float] | None:
        """The worst group that is large enough to judge, its accuracy and that one's interval."""
        report = self.report
        if not len(judged := np.flatnonzero(report.counts >= FEWEST_IN_CLASS)):
            return None
        index = judged[np.lexsort((report.counts[judged], report.accuracies[judged]))[0]]
        low, high = wilson(report.correct[index], report.counts[index])
        return report.groups[index], float(report.accuracies[index]), float(low), float(high)


@dataclass(frozen=True, eq=False)
class Findings:
    verdict: Verdict
    shortcuts: list[Shortcut]  # what the verdict rests on, strongest first
    harmless: list[Shortcut]
    undecided: list[Shortcut]  # too few images go against these
    grouped_by: list[str]  # the suspects whose values, with the class, make a group
    estimated: bool  # whether any of those values was inferred
    scored_on: Literal["test", "folds"]
    methods: list[Method]  # the plain probe first
    chosen: Method
    counts: dict[str, int]  # of each split
    duplicates: int  # images that have a near-copy
    crossing: list[list[tuple[str, str]]]  # the paths and splits of copies that cross a split
    conflicting: list[list[tuple[str, str]]]  # the paths and labels of copies in several classes
    skipped: list[str]
    notes: list[str]
    settings: dict[str, object]

    @property
    def before(self) -> GroupReport:
        return self.methods[0].report

    @property
    def after(self) -> GroupReport:
        return self.chosen.report

    @property
    def headline(self) -> str:
        names = [one.name for one in self.shortcuts if one.status == self.verdict]
        listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")
        return {
            "shortcut": f"{'Shortcuts were' if names[1:] else 'A shortcut was'} found: {listed}.",
            "confounded": f"The classes are confounded with: {listed}.",
            "no shortcut": "No shortcut was found.",
            "too few": "There are too few images to tell.",
        }[self.verdict]

    def summary(self) -> list[str]:
        """Is there a shortcut, what is it, and what comes of it?"""
        return [self.headline, self._evidence(), self._outcome()]

    def _evidence(self) -> str:
        if self.shortcuts:
            first = self.shortcuts[0]
            if first.status == "confounded" or first.loss is None:
                return f"{_sentence(first)}, so nothing can show which of the two a model learns."
            loss = f"{100 * first.loss[0]:.0f} points"
            return f"{_sentence(first)}, and a plain classifier loses {loss} on the exceptions."
        if self.undecided:
            return f"{_sentence(self.undecided[0])}, with too few exceptions to show a harm."
        if self.verdict == "too few":
            return "Finding one takes about 100 images, and 10 or more of most classes."
        if self.harmless:
            return f"{_sentence(self.harmless[0])}, but a plain classifier does not lean on it."
        return "Nothing that was examined both goes with the label and misleads a classifier."

    def _outcome(self) -> str:
        if self.verdict == "confounded":
            first = self.shortcuts[0]
            return (
                f"No method can be trusted to cure that. Collect images of {first.rare_in[0]} with "
                f'{first.name} "{first.level}", and of {first.common_in[0]} without.'
            )
        before, after = self.methods[0].worst, self.chosen.worst
        where = "on the test split" if self.scored_on == "test" else "out of fold"
        if before is None or after is None:
            return "No group is large enough for its accuracy to be judged."
        kind = "estimated " * self.estimated + ("group" if self.grouped_by else "class")
        return (
            f"The worst {kind}, {where}: {before[1]:.0%} right with a plain classifier, and "
            f"{after[1]:.0%} ({after[2]:.0%} to {after[3]:.0%}) with the one that was saved."
        )

    def as_json(self) -> dict[str, object]:
        return {
            "verdict": self.verdict,
            "summary": self.summary(),
            "shortcuts": list(map(_described, self.shortcuts)),
            "harmless": list(map(_described, self.harmless)),
            "undecided": list(map(_described, self.undecided)),
            "grouped_by": self.grouped_by,
            "groups_are_estimates": self.estimated,
            "scored_on": self.scored_on,
            "chosen": self.chosen.name,
            "methods": list(map(_scores, self.methods)),
            "counts": self.counts,
            "near_duplicates": {
                "images": self.duplicates,
                "crossing_the_split": self.crossing,
                "in_several_classes": self.conflicting,
            },
            "skipped": self.skipped,
            "notes": self.notes,
            "settings": self.settings,
        }


def _sentence(shortcut: Shortcut) -> str:
    text = str(shortcut)
    return text if shortcut.source in ("column", "prompts") else text[0].upper() + text[1:]


def _described(shortcut: Shortcut) -> dict[str, object]:
    plain = "name", "source", "words", "status", "levels", "level", "common_in", "rare_in", "shares"
    return {name: getattr(shortcut, name) for name in (*plain, "is_estimate", "also")} | {
        "strength": shortcut.strength[0],
        "strength_interval": shortcut.strength[1:],
        "against": int(shortcut.against.sum()),
        "loss": shortcut.loss and shortcut.loss[0],
        "loss_interval": shortcut.loss and shortcut.loss[1:],
    }


def _scores(method: Method) -> dict[str, object]:
    groups, worst = method.report.to_frame().astype(object), method.worst
    return {
        "name": method.name,
        "labels": {"fit": method.fit_labels, "select": method.select_labels, "predict": "none"},
        "weights": method.weights,
        "worst": worst and worst[1],
        "worst_interval": worst and worst[2:],
        "worst_group": worst and worst[0],
        "average": method.report.plain_average,
        "groups": groups.where(groups.notna(), None).to_dict("records"),
    }
