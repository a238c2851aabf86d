"""From suspects to findings, with false alarms controlled over all of them together."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import get_args

import numpy as np

from clipdebias.discovery.background import background_suspect
from clipdebias.discovery.clues import Clues
from clipdebias.discovery.concepts import hidden_concepts
from clipdebias.discovery.evidence import (
    FEWEST_AGAINST,
    Reliance,
    Table,
    margins_of,
    weigh_reliance,
)
from clipdebias.discovery.folds import NEVER_SEEN
from clipdebias.discovery.merging import gathered, spokesman
from clipdebias.discovery.naming import Namer
from clipdebias.discovery.shortcut import Shortcut, Status
from clipdebias.discovery.suspects import Suspect, known_suspects

_FALSE_ALARMS = 0.01  # for each of the two tests, shared among all the suspects
_LEAST_STRENGTH = {"column": 0.15, "prompts": 0.15, "file": 0.4}  # others have passed a gate
_LEAST_LOSS, _WORRYING_LOSS = 0.035, 0.15
# A column that fully divides the classes may be the label again, unless it says where from.
_PROVENANCE = re.compile(
    r"source|origin|site|hospital|clinic|centre|center|institut|\blab\b|scanner|camera|device|"
    r"machine|sensor|vendor|manufactur|dataset|domain|batch|session|location|place|background|"
    r"country|photographer|format|resolution|width|height|attribute"
)


@dataclass(frozen=True)
class Discovery:
    findings: list[Shortcut]  # the gravest status first, and then the strongest
    named: list[Suspect]  # what the user suspected, whatever came of it
    restating: list[str]  # the columns that were taken for the label under another name
    unmatched: list[str]  # the names to ignore that no suspect has

    def having(self, *statuses: Status) -> list[Shortcut]:
        return [finding for finding in self.findings if finding.status in statuses]


def discover(
    clues: Clues, plain: np.ndarray, folds: np.ndarray, ignore: Collection[str], seed: int
) -> Discovery:
    """`plain` holds a plain classifier's scores, out of fold. Test rows get values but no say."""
    learnt = folds != NEVER_SEEN
    known = list(known_suspects(clues, learnt))
    suspects = [*known, *hidden_concepts(clues, learnt, seed), *background_suspect(clues, folds)]
    judge = _Judge(clues, learnt, margins_of(plain, clues.classes), max(1, len(suspects)))
    associated = [suspect for suspect in suspects if judge.goes_with_label(suspect)]
    restating = [suspect for suspect in associated if judge.restates_label(suspect)]
    suspects = [suspect for suspect in associated if suspect not in restating]
    statuses = {suspect: judge.status(suspect) for suspect in suspects}
    suspects.sort(key=lambda s: (*judge.precedence(s), _gravity(statuses[s])))

    dropped = {name.strip().casefold() for name in ignore}
    findings = []
    for thing in gathered(suspects, clues, learnt):
        if not any(dropped & _names(suspect) for suspect in thing):
            status = min((statuses[suspect] for suspect in thing), key=_gravity)
            findings.append(judge.finding(spokesman(thing, learnt), thing, status))
    findings.sort(key=lambda finding: (_gravity(finding.status), -finding.strength[0]))
    unmatched = sorted(dropped.difference(*map(_names, [*known, *suspects])))
    named = [s for s in known if judge.is_named(s) and not dropped & _names(s)]
    return Discovery(findings, named, list(dict.fromkeys(s.name for s in restating)), unmatched)


@dataclass(frozen=True, eq=False)
class _Judge:
    clues: Clues
    learnt: np.ndarray
    margins: np.ndarray
    suspects: int

    def table(self, suspect: Suspect) -> Table:
        classes = self.clues.classes[self.learnt]
        return Table(suspect.values[self.learnt], classes, len(suspect.levels))

    def reliance(self, suspect: Suspect) -> Reliance | None:
        return weigh_reliance(self.table(suspect), self.margins[self.learnt])

    def is_named(self, suspect: Suspect) -> bool:
        is_column = suspect.source == "column" and suspect.name in self.clues.named
        return is_column or suspect.source == "prompts"

    def precedence(self, suspect: Suspect) -> tuple[bool, ...]:
        """Who names a finding: the user, then a column, then a file's fact."""
        return not self.is_named(suspect), suspect.source != "column", suspect.is_estimate

    def goes_with_label(self, suspect: Suspect) -> bool:
        table = self.table(suspect)
        is_real = table.chance * suspect.tries * self.suspects < _FALSE_ALARMS
        return is_real and table.strength[0] >= _LEAST_STRENGTH.get(suspect.source, 0)

    def restates_label(self, suspect: Suspect) -> bool:
        if suspect.source != "column" or self.is_named(suspect):
            return False
        tells_where = _PROVENANCE.search(suspect.name.casefold().replace("_", " "))
        return self.table(suspect).is_complete and not tells_where

    def status(self, suspect: Suspect) -> Status:
        if self.table(suspect).is_complete and suspect.source in ("column", "file", "pixels"):
            return "confounded"
        if (reliance := self.reliance(suspect)) is None:
            return "too few" if self.table(suspect).strength[1] > 0.5 else "harmless"
        if reliance.chance * self.suspects < _FALSE_ALARMS and reliance.expected >= _LEAST_LOSS:
            return "shortcut"
        is_thin = self.table(suspect).against.sum() < 4 * FEWEST_AGAINST
        return "too few" if is_thin and reliance.expected >= _WORRYING_LOSS else "harmless"

    def finding(self, suspect: Suspect, thing: list[Suspect], status: Status) -> Shortcut:
        table, reliance = self.table(suspect), self.reliance(suspect)
        level, *sides = table.sides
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
            table.strength,
            suspect.levels[level],
            common_in=self.clues.names[sides[0]].tolist(),
            rare_in=self.clues.names[sides[1]].tolist(),
            shares=(float(common), float(rare)),
            against=table.is_unusual[self.clues.classes, suspect.values] & (suspect.values >= 0),
            loss=reliance.loss if reliance else None,
            is_estimate=suspect.is_estimate,
            also=list(dict.fromkeys(other.name for other in thing if other.name != suspect.name)),
            factors=[other.values for other in thing],
        )


def _gravity(status: Status) -> int:
    return get_args(Status).index(status)


def _names(suspect: Suspect) -> set[str]:
    """What `ignore` may call it."""
    return {name.casefold() for name in (suspect.name, suspect.topic, suspect.source) if name}
