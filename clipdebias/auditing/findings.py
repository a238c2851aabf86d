"""What an audit found, as data and in plain words."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from clipdebias.auditing.advice import Advice
from clipdebias.discovery.evidence import FEWEST_IN_CLASS
from clipdebias.discovery.shortcut import Shortcut, listed
from clipdebias.metrics.groups import Group, GroupReport
from clipdebias.metrics.intervals import wilson

Verdict = Literal["shortcut", "no shortcut", "confounded", "too few"]
MODEL = "your model"


@dataclass(frozen=True)
class Share:
    right: int
    count: int

    @property
    def interval(self) -> tuple[float, float]:
        low, high = wilson(self.right, self.count)
        return float(low), float(high)

    def __str__(self) -> str:
        return f"{self.right / self.count:.0%}" if self.count else "none"

    def as_json(self) -> dict[str, object] | None:
        if not self.count:
            return None
        return {
            "accuracy": self.right / self.count,
            "interval": self.interval,
            "images": self.count,
        }


@dataclass(frozen=True, eq=False)
class Tally:
    """A classifier's answers on a finding's two sides of the classes, with and without it."""

    right: np.ndarray  # the rows are `common_in` and `rare_in`; the columns, with and without
    counts: np.ndarray

    def shares(self, side: int | slice = slice(None)) -> tuple[Share, Share]:
        """With and without it, on one side or both."""
        right, counts = (
            np.atleast_2d(cells[side]).sum(axis=0).tolist() for cells in (self.right, self.counts)
        )
        return Share(right[0], counts[0]), Share(right[1], counts[1])

    @property
    def exceptions(self) -> Share:
        return Share(*(int(cells[0, 1] + cells[1, 0]) for cells in (self.right, self.counts)))

    def as_json(self) -> dict[str, object]:
        def pair(shares: tuple[Share, Share]) -> dict[str, object]:
            return {"with": shares[0].as_json(), "without": shares[1].as_json()}

        sides = {"common_in": pair(self.shares(0)), "rare_in": pair(self.shares(1))}
        return pair(self.shares()) | sides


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
    harder: list[Shortcut]  # the user's model errs more with these, in every class alike
    tallies: dict[Shortcut, dict[str, Tally]]  # for each of all those, by method
    examined: list[str]  # the kinds of suspect
    grouped_by: list[str]  # the suspects whose values, with the class, make a group
    estimated: bool  # whether any of those values was inferred
    scored_on: Literal["test", "folds"]
    methods: list[Method]  # the plain probe first
    chosen: Method
    model: Method | None  # the user's own, on the same images
    counts: dict[str, int]  # of each split
    sample: tuple[int, int] | None  # if only a sample was examined: its size, and the whole's
    advice: Advice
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
        shown = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")
        where = " in your model" if self.model else ""
        opening = "Shortcuts were" if names[1:] else "A shortcut was"
        caveat = (
            "Provisional, from {:,} of {:,} images. ".format(*self.sample) if self.sample else ""
        )
        return (
            caveat
            + {
                "shortcut": f"{opening} found{where}: {shown}.",
                "confounded": f"The classes are confounded with: {shown}.",
                "no shortcut": f"No shortcut was found{where}.",
                "too few": "There are too few images to tell.",
            }[self.verdict]
        )

    @property
    def labels_used(self) -> str:
        where = "the test split" if self.scored_on == "test" else "images held out in turn"
        return (
            f"Scored on {where}{', in estimated groups' * self.estimated}. Labels used: "
            f"{self.chosen.fit_labels} to fit, {self.chosen.select_labels} to select, "
            "none to predict."
        )

    def summary(self) -> list[str]:
        """Is there a shortcut, what is it, and what comes of it?"""
        return [self.headline, self._evidence(), self._outcome()]

    def account_of(self, one: Shortcut) -> str:
        """A finding in one sentence, with counts."""
        start, who = _sentence(one), "your model" if self.model else "a plain classifier"
        if one.status == "confounded":
            return f"{start}, so nothing can show which of the two a model learns."
        if one.status == "too few" or one.loss is None:
            return f"{start}, with too few exceptions to show a harm."
        if one.status == "harmless":
            effect = "is hardly misled by it" if one.is_felt else "does not lean on it"
            return f"{start}, but {who} {effect}."
        if one.status == "harder":
            having, lacking = self.tallies[one][MODEL].shares()
            return f"{start}. Your model gets {having} right with it, and {lacking} without."
        if not self.model:
            return f"{start}, and {who} loses {100 * one.loss[0]:.0f} points on the exceptions."
        favoured, others = (self.tallies[one][MODEL].shares(side) for side in (0, 1))
        return (
            f"{start}. With it, your model gets {favoured[0]} of {listed(one.common_in)} right "
            f"and {others[0]} of {listed(one.rare_in)}; without it, {favoured[1]} and {others[1]}."
        )

    def _evidence(self) -> str:
        if weighty := self.shortcuts + self.undecided:
            return self.account_of(weighty[0])
        if self.verdict == "too few" and self.sample:
            return "A small sample may miss a shortcut. Audit more of the images."
        if self.verdict == "too few":
            return "Finding a shortcut takes about 100 images, and 10 or more of most classes."
        if slight := self.harder + self.harmless:
            return self.account_of(slight[0])
        if self.model:
            return "Its errors follow nothing that was examined."
        return "Nothing that was examined both goes with the label and misleads a classifier."

    def _outcome(self) -> str:
        if self.verdict == "confounded":
            first = self.shortcuts[0]
            return (
                f"No method can be trusted to cure that. Collect images of {first.rare_in[0]} with "
                f'{first.name} "{first.level}", and of {first.common_in[0]} without.'
            )
        former, who = (
            self.model or self.methods[0],
            "your model" if self.model else "a plain classifier",
        )
        for one in (self.shortcuts + self.undecided)[:1]:
            theirs, ours = (self.tallies[one][m.name].exceptions for m in (former, self.chosen))
            # Their groups would be passed over as too small, and an easy one called the worst.
            if 0 < ours.count < 1.5 * FEWEST_IN_CLASS * len(one.common_in + one.rare_in):
                low, high = ours.interval
                return (
                    f"Of the {ours.count:,} exceptions, {who} gets {theirs} right, and the "
                    f"classifier that was saved {ours} ({low:.0%} to {high:.0%})."
                )
        before, after = former.worst, self.chosen.worst
        if before is None or after is None:
            return "No kind of image is common enough for its accuracy to be judged."
        return (
            f"On the {'kind of image' if self.grouped_by else 'class'} that each does worst on, "
            f"{who} gets {before[1]:.0%} right, "
            f"and the classifier that was saved {after[1]:.0%} ({after[2]:.0%} to {after[3]:.0%})."
        )

    def as_json(self) -> dict[str, object]:
        lists = ("shortcuts", "harmless", "undecided", "harder")
        return {
            "verdict": self.verdict,
            "summary": self.summary(),
            **{n: [_described(one, self.tallies[one]) for one in getattr(self, n)] for n in lists},
            "model": self.model and _scores(self.model),
            "grouped_by": self.grouped_by,
            "groups_are_estimates": self.estimated,
            "scored_on": self.scored_on,
            "chosen": self.chosen.name,
            "methods": list(map(_scores, self.methods)),
            "counts": self.counts,
            "sampled_from": self.sample and self.sample[1],
            "near_duplicates": {
                "images": len(self.advice.copies),
                "crossing_the_split": self.advice.crossing,
                "in_several_classes": self.advice.conflicting,
            },
            "skipped": self.skipped,
            "notes": self.notes,
            "settings": self.settings,
        }


def _sentence(shortcut: Shortcut) -> str:
    text = str(shortcut)
    return text if shortcut.source in ("column", "prompts") else text[0].upper() + text[1:]


def _described(shortcut: Shortcut, tallies: dict[str, Tally]) -> dict[str, object]:
    plain = "name", "source", "words", "status", "levels", "level", "common_in", "rare_in", "shares"
    return {name: getattr(shortcut, name) for name in (*plain, "is_estimate", "also")} | {
        "strength": shortcut.strength[0],
        "strength_interval": shortcut.strength[1:],
        "against": int(shortcut.against.sum()),
        "loss": shortcut.loss and shortcut.loss[0],
        "loss_interval": shortcut.loss and shortcut.loss[1:],
        "accuracy": {name: tally.as_json() for name, tally in tallies.items()},
    }


def _scores(method: Method) -> dict[str, object]:
    groups, worst = method.report.to_frame().astype(object), method.worst
    return {
        "name": method.name,
        "labels": {
            "fit": method.fit_labels,
            "select": method.select_labels,
            "predict": "unknown" if method.name == MODEL else "none",
        },
        "weights": method.weights,
        "worst": worst and worst[1],
        "worst_interval": worst and worst[2:],
        "worst_group": worst and worst[0],
        "average": method.report.plain_average,
        "groups": groups.where(groups.notna(), None).to_dict("records"),
    }
