"""What an audit found, as data and in plain words."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from clipdebias.metrics.groups import GroupReport

Estimate = tuple[float, float, float]  # a value, and its 95% interval
Verdict = Literal["shortcut", "no shortcut", "too few"]


@dataclass(frozen=True)
class Evidence:
    verdict: Verdict
    chance: float
    strength: Estimate  # the shortcut's own balanced accuracy on train, out of fold
    gap: Estimate | None  # the plain head's held-out accuracy with the shortcut, less against it
    against: int  # held-out images that go against the shortcut


@dataclass(frozen=True, eq=False)
class Method:
    name: str
    fit_labels: str
    validation: GroupReport
    test: GroupReport
    sufficiency: float


@dataclass(frozen=True, eq=False)
class Mistake:
    """A test image that the plain probe gets wrong."""

    path: str
    before: str
    after: str
    pixels: np.ndarray
    mask: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Findings:
    evidence: Evidence
    shortcut: str  # what was suspected, such as "background" or a column's name
    estimated: bool  # whether the groups were inferred
    select_labels: str
    methods: list[Method]  # the plain probe first
    chosen: Method
    words: dict[str, list[str]]
    mistakes: list[Mistake]
    counts: dict[str, int]  # of each split
    duplicates: int  # images that have a near-copy
    crossing: list[list[tuple[str, str]]]  # the paths and splits of copies that cross a split
    notes: list[str]
    settings: dict[str, Any]

    @property
    def before(self) -> GroupReport:
        return self.methods[0].test

    @property
    def after(self) -> GroupReport:
        return self.chosen.test

    @property
    def headline(self) -> str:
        return {
            "shortcut": f"The {self.shortcut} is a shortcut.",
            "no shortcut": "No shortcut was found.",
            "too few": "There are too few images to tell.",
        }[self.evidence.verdict]

    def verdict(self) -> list[str]:
        """The sentences below the headline."""
        evidence, before, after = self.evidence, self.before, self.after
        lines = [
            f"The {self.shortcut} alone predicts the label of {_share(*evidence.strength)} of "
            f"training images, with classes weighted equally. Chance is {evidence.chance:.0%}."
        ]
        if evidence.strength[1] > evidence.chance:
            lines.append(self._reliance())
        estimate = "an estimated " if self.estimated else ""
        worst = f"A plain classifier gets {estimate}{_worst(before)} of its worst group right"
        if self.chosen is self.methods[0]:
            return [*lines, f"{worst}. No other method did better on validation, so it was kept."]
        change = 100 * (after.average - before.average)
        cost = f"a {'cost' if change < 0 else 'gain'} of {abs(change):.1f} points"
        return [
            *lines,
            f"{worst}. The chosen method, {self.chosen.name}, gets {estimate}{_worst(after)}.",
            f"On images mixed as in training, average accuracy goes from {before.average:.1%} to "
            f"{after.average:.1%}: {cost}.",
        ]

    def as_json(self) -> dict[str, Any]:
        methods = [
            {
                "name": method.name,
                "labels": {
                    "fit": method.fit_labels,
                    "select": self.select_labels,
                    "predict": "none",
                },
                "validation": _scores(method.validation),
                "test": _scores(method.test),
                "sufficiency": None if np.isnan(method.sufficiency) else method.sufficiency,
            }
            for method in self.methods
        ]
        return {
            **asdict(self.evidence),
            "summary": [self.headline, *self.verdict()],
            "shortcut": self.shortcut,
            "groups_are_estimates": self.estimated,
            "chosen": self.chosen.name,
            "methods": methods,
            "words": self.words,
            "counts": self.counts,
            "near_duplicates": {"images": self.duplicates, "crossing_the_split": self.crossing},
            "notes": self.notes,
            "settings": self.settings,
        }

    def _reliance(self) -> str:
        gap, against = self.evidence.gap, self.evidence.against
        if gap is None:
            return "No held-out image goes against it, so it cannot be told from the class."
        points = f"{abs(100 * gap[0]):.0f} points {'worse' if gap[0] >= 0 else 'better'}"
        return (
            f"On the {against:,} held-out image(s) that go against it, a plain classifier does "
            f"{points} than on the others (the loss is between {100 * gap[1]:.0f} and "
            f"{min(100, 100 * gap[2]):.0f})."
        )


def _share(value: float, low: float, high: float) -> str:
    return f"{value:.0%} ({max(0, low):.0%} to {min(1, high):.0%})"


def _worst(report: GroupReport) -> str:
    return _share(report.worst, *report.worst_interval)


def _scores(report: GroupReport) -> dict[str, Any]:
    groups = report.to_frame().astype(object)
    return {
        "worst": report.worst,
        "worst_interval": report.worst_interval,
        "worst_group": report.worst_group,
        "average": report.average,
        "plain_average": report.plain_average,
        "groups": groups.where(groups.notna(), None).to_dict("records"),
    }
