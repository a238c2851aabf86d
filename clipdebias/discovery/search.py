"""From clues to findings: gather the suspects, judge them, and merge those that are one thing."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from clipdebias.discovery.background import background_suspect
from clipdebias.discovery.clues import Clues
from clipdebias.discovery.concepts import hidden_concepts
from clipdebias.discovery.folds import NEVER_SEEN
from clipdebias.discovery.judging import Judge, ModelJudge
from clipdebias.discovery.merging import gathered, spokesman
from clipdebias.discovery.shortcut import Shortcut, Status
from clipdebias.discovery.suspects import Suspect, known_suspects


@dataclass(frozen=True)
class Discovery:
    findings: list[Shortcut]  # the gravest status first, and then the strongest
    named: list[Suspect]  # what the user suspected, whatever came of it
    restating: list[str]  # the columns that were taken for the label, or for guesses at it
    unmatched: list[str]  # the names to ignore that no suspect has
    rows: np.ndarray  # a mask of those that had a say

    def having(self, *statuses: Status) -> list[Shortcut]:
        return [finding for finding in self.findings if finding.status in statuses]

    @property
    def to_remove(self) -> list[Shortcut]:
        """A pull that tips none of a few exceptions will still tip some of many."""
        return self.having("shortcut") + [one for one in self.having("harmless") if one.is_felt]


def discover(
    clues: Clues, plain: np.ndarray, folds: np.ndarray, ignore: Collection[str], seed: int
) -> Discovery:
    """What a plain classifier leans on; or, if the clues have its answers, the user's model.

    `plain` holds the plain classifier's scores, out of fold. Test rows get values but no say.
    """
    learnt = folds != NEVER_SEEN
    known = list(known_suspects(clues, learnt))
    if clues.answers is not None:  # numbers are also cut where the answers change
        by_answer = known_suspects(replace(clues, classes=clues.answers.argmax(axis=1)), learnt)
        known = [*(cut for cut in by_answer if cut.tries > 1 and not cut.is_estimate), *known]
    suspects = [*known, *hidden_concepts(clues, learnt, seed), *background_suspect(clues, folds)]
    if clues.answers is None:
        judge = Judge(clues, learnt, plain, len(suspects))
    else:
        judge = ModelJudge(clues, learnt, len(suspects))
    implicated = [suspect for suspect in suspects if judge.is_implicated(suspect)]
    restating = [suspect for suspect in implicated if judge.restates_label(suspect)]
    statuses = {s: judge.status(s) for s in implicated if s not in restating}
    # Who names a finding: the user, then a column, then a file's fact.
    suspects = sorted(
        statuses,
        key=lambda s: (
            not judge.is_named(s),
            s.source != "column",
            s.is_estimate,
            _gravity(statuses[s]),
        ),
    )

    dropped = {name.strip().casefold() for name in ignore}
    findings = []
    for thing in gathered(suspects, clues, learnt):
        if not any(dropped & _names(suspect) for suspect in thing):
            status = min((statuses[suspect] for suspect in thing), key=_gravity)
            findings.append(judge.finding(spokesman(thing, learnt), thing, status))
    findings.sort(key=lambda finding: (_gravity(finding.status), -judge.weight(finding)))
    unmatched = sorted(dropped.difference(*map(_names, [*known, *suspects])))
    named = [s for s in known if judge.is_named(s) and not dropped & _names(s)]
    columns = list(dict.fromkeys(suspect.name for suspect in restating))
    return Discovery(findings, named, columns, unmatched, learnt)


def _gravity(status: Status) -> int:
    return get_args(Status).index(status)


def _names(suspect: Suspect) -> set[str]:
    """What `ignore` may call it."""
    return {name.casefold() for name in (suspect.name, suspect.topic, suspect.source) if name}
