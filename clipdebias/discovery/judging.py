"""Weighing each suspect, with false alarms controlled over all of them together."""

import re
from dataclasses import dataclass
from functools import cache

import numpy as np

from clipdebias.discovery.clues import Clues
from clipdebias.discovery.evidence import (
    FEWEST_AGAINST,
    Reliance,
    Table,
    margins_of,
    weigh_reliance,
)
from clipdebias.discovery.leaning import Lean, Leaning
from clipdebias.discovery.naming import Namer
from clipdebias.discovery.shortcut import Shortcut, Status
from clipdebias.discovery.suspects import Suspect
from clipdebias.io.names import is_output

_FALSE_ALARMS = 0.01  # for each of the two tests, shared among all the suspects
_LEAST_STRENGTH = {"column": 0.15, "prompts": 0.15, "file": 0.4}  # others have passed a gate
_LEAST_LOSS, _WORRYING_LOSS = 0.035, 0.15
# A column that fully divides the classes may be the label again, unless it says where from.
_PROVENANCE = re.compile(
    r"source|origin|site|hospital|clinic|centre|center|institut|\blab\b|scanner|camera|device|"
    r"machine|sensor|vendor|manufactur|dataset|domain|batch|session|location|place|background|"
    r"country|photographer|format|resolution|width|height|attribute"
)


@dataclass(frozen=True, eq=False)
class _Pattern:
    """How a suspect would mislead: the value that speaks for some classes, and the exceptions."""

    level: int
    sides: tuple[np.ndarray, np.ndarray]  # masks of the classes that it speaks for, and the rest
    against: np.ndarray  # for every row, the test rows too


class Judge:
    """Of the `learnt` rows, and of a plain classifier whose `scores` are out of fold."""

    def __init__(self, clues: Clues, learnt: np.ndarray, scores: np.ndarray, suspects: int) -> None:
        self.clues, self.learnt, self.bound = clues, learnt, _FALSE_ALARMS / max(1, suspects)
        self.margins = margins_of(scores[learnt], clues.classes[learnt])

    def table(self, suspect: Suspect) -> Table:
        classes, sizes = (
            self.clues.classes[self.learnt],
            (len(suspect.levels), len(self.clues.names)),
        )
        return Table(suspect.values[self.learnt], classes, *sizes)

    def is_named(self, suspect: Suspect) -> bool:
        is_column = suspect.source == "column" and suspect.name in self.clues.named
        return is_column or suspect.source == "prompts"

    def is_implicated(self, suspect: Suspect) -> bool:
        """Whether it goes with the label."""
        table = self.table(suspect)
        is_real = table.chance * suspect.tries < self.bound
        return is_real and table.strength[0] >= _LEAST_STRENGTH.get(suspect.source, 0)

    def restates_label(self, suspect: Suspect) -> bool:
        """Whether it is the label under another name, or a model's or person's guess at it."""
        if suspect.source != "column" or self.is_named(suspect):
            return False
        if _PROVENANCE.search(suspect.name.casefold().replace("_", " ")):
            return False
        words = {str(name).casefold() for name in self.clues.names if not str(name).isdigit()}
        words -= {"true", "false", "yes", "no", "-1"}  # which any flag may hold
        is_guess = len(words & {level.casefold() for level in suspect.levels}) > 1
        return is_guess or is_output(suspect.name) or self.table(suspect).is_complete

    def status(self, suspect: Suspect) -> Status:
        table, against = self.table(suspect), self._pattern(suspect).against[self.learnt]
        if table.is_complete and suspect.source in ("column", "file", "pixels"):
            return "confounded"
        if (reliance := weigh_reliance(table, against, self.margins)) is None:
            return "too few" if table.strength[1] > 0.5 else "harmless"
        loss = self._loss(reliance, against)
        if reliance.chance < self.bound and loss >= _LEAST_LOSS:
            return "shortcut"
        is_thin = against.sum() < 4 * FEWEST_AGAINST
        return "too few" if is_thin and loss >= _WORRYING_LOSS else "harmless"

    def finding(self, suspect: Suspect, thing: list[Suspect], status: Status) -> Shortcut:
        table, pattern = self.table(suspect), self._pattern(suspect)
        level, sides = pattern.level, pattern.sides
        reliance = weigh_reliance(table, pattern.against[self.learnt], self.margins)
        common, rare = (table.counts[s, level].sum() / max(1, table.sizes[s].sum()) for s in sides)
        words = list(suspect.words)
        if not words and status != "confounded":
            rows = np.flatnonzero(self.learnt & (suspect.values >= 0))
            rows = rows[:: 1 + len(rows) // 10_000]
            words = list(Namer(self.clues, rows)(suspect.values[rows] == level).words)
        return Shortcut(
            suspect.name,
            suspect.source,
            words,
            suspect.values,
            list(suspect.levels),
            status,
            table.difference(level, *sides),
            suspect.levels[level],
            common_in=self.clues.names[sides[0]].tolist(),
            rare_in=self.clues.names[sides[1]].tolist(),
            shares=(float(common), float(rare)),
            against=pattern.against,
            loss=reliance.loss if reliance else None,
            is_felt=reliance is not None and reliance.chance < self.bound,
            is_estimate=suspect.is_estimate,
            also=list(dict.fromkeys(other.name for other in thing if other.name != suspect.name)),
            factors=[other.values for other in thing],
        )

    def weight(self, finding: Shortcut) -> float:
        """What ranks findings of one status."""
        return finding.strength[0]

    def _pattern(self, suspect: Suspect) -> _Pattern:
        table = self.table(suspect)
        level, common, rare = table.sides
        against = table.is_unusual[self.clues.classes, suspect.values] & (suspect.values >= 0)
        return _Pattern(level, (common, rare), against)

    def _loss(self, reliance: Reliance, against: np.ndarray) -> float:
        return reliance.expected


class ModelJudge(Judge):
    """Of the user's own model, which may lean on what is spread evenly over these rows."""

    def __init__(self, clues: Clues, learnt: np.ndarray, suspects: int) -> None:
        assert clues.answers is not None
        super().__init__(clues, learnt, np.log(clues.answers.clip(1e-12)), suspects)
        self.leaning, self._lean = Leaning(clues, np.flatnonzero(learnt)), cache(self._find_lean)

    def is_implicated(self, suspect: Suspect) -> bool:
        """Whether it goes with the label, or with the model's answers."""
        return super().is_implicated(suspect) or self._lean(suspect) is not None

    def status(self, suspect: Suspect) -> Status:
        lean = self._lean(suspect)
        return "harder" if lean and not lean.favoured.any() else super().status(suspect)

    def weight(self, finding: Shortcut) -> float:
        return finding.loss[0] if finding.loss else 0

    def _find_lean(self, suspect: Suspect) -> Lean | None:
        lean = self.leaning(suspect.values[self.learnt], len(suspect.levels))
        if lean is None or lean.chance * suspect.tries >= self.bound:
            return None
        # With the label in one class and against it in another, it is not merely harder.
        return lean if lean.favoured.any() or not super().is_implicated(suspect) else None

    def _pattern(self, suspect: Suspect) -> _Pattern:
        if (lean := self._lean(suspect)) is None:
            return super()._pattern(suspect)
        judged = self.table(suspect).is_judged
        favoured = lean.favoured if lean.favoured.any() else judged
        against = lean.against(suspect.values, self.clues.classes)
        return _Pattern(lean.level, (favoured, judged & ~favoured), against)

    def _loss(self, reliance: Reliance, against: np.ndarray) -> float:
        """Only errors count, as a label alone does not say how near the model came to one."""
        return reliance.loss[0] * (self.leaning.is_wrong[against].sum() >= FEWEST_AGAINST)
