"""Suspects that are one thing become one."""

from dataclasses import replace

import numpy as np

from clipdebias._utils.arrays import unit
from clipdebias._utils.classes import Classes
from clipdebias._utils.labels import capped_sample
from clipdebias.discovery.clues import Clues
from clipdebias.discovery.evidence import Table
from clipdebias.discovery.suspects import Suspect, from_text

_CLEAR = 7.0  # the separation of a concept that tells a background better than the classes do
# Shares of one suspect's variance within classes that the other explains: enough for two known
# ones, enough for an estimate, and enough for an estimate that has much the same effect.
_KNOWN, _ESTIMATED, _ALIKE = 0.6, 0.35, 0.08


def gathered(suspects: list[Suspect], clues: Clues, learnt: np.ndarray) -> list[list[Suspect]]:
    """Each joins the first earlier one that explains it. The first of a list gives its name."""
    rows = np.flatnonzero(learnt)
    rows = rows[capped_sample(clues.classes[rows], 10_000, np.random.RandomState(0))]
    classes = Classes(clues.classes[rows])
    X = classes.centred(clues.whole[rows])
    designs = {s: classes.centred(indicators(s.values[rows])) for s in suspects}
    solvers = {s: np.linalg.pinv(design, 1e-4) for s, design in designs.items()}
    tables = {s: Table(s.values[learnt], clues.classes[learnt], len(s.levels)) for s in suspects}

    def explains(first: Suspect, second: Suspect) -> bool:
        if first.name == second.name and "column" not in (first.source, second.source):
            return True
        if tables[first].is_complete and tables[second].is_complete:
            return tables[first].divide == tables[second].divide
        wanted = designs[second]
        fitted = designs[first] @ (solvers[first] @ wanted)
        share = (fitted**2).sum() / ((wanted**2).sum() + 1e-9)
        if not second.is_estimate:
            return share > _KNOWN or (first.name == second.name and share > _ALIKE)
        cosine = unit((fitted.T @ X).ravel()) @ unit((wanted.T @ X).ravel())
        return share > _ESTIMATED or (share > _ALIKE and cosine > 0.85)

    things: list[list[Suspect]] = []
    for suspect in suspects:
        known = (thing for thing in things if any(explains(other, suspect) for other in thing))
        if thing := next(known, None):
            thing.append(suspect)
        else:
            things.append([suspect])
    return things


def spokesman(thing: list[Suspect], learnt: np.ndarray) -> Suspect:
    """One suspect for them all: the first, or else the concepts that share its name, crossed."""
    first = thing[0]
    words = [*first.words[:3], *(word for other in thing[1:] for word in other.words[:2])]
    words = list(dict.fromkeys([*words, *(word for other in thing for word in other.words)]))[:8]
    parts = [other for other in thing if other.name == first.name and other.separation > 0]
    if not first.is_estimate or first.source == "prompts":
        parts = [first]
    elif first.source == "background":
        clear = [part for part in parts if part.separation >= _CLEAR]
        parts = clear or [other for other in thing if other.separation == 0][:1] or parts
    if len(parts) == 1:
        return replace(first, values=parts[0].values, levels=parts[0].levels, words=words)
    parts = parts[:3]
    combinations, codes = np.unique([p.values for p in parts], axis=1, return_inverse=True)
    names = []
    for values in combinations.T:
        levels = dict.fromkeys(p.levels[v] for p, v in zip(parts, values, strict=True))
        names.append(", ".join(level for level in levels if not level.startswith("no ")) or "none")
    crossed = from_text(
        first.name, first.source, np.array(names)[codes.ravel()], learnt, fewest=0.02
    )
    return replace(first, values=crossed.values, levels=crossed.levels, words=words)


def indicators(values: np.ndarray, learnt: np.ndarray | slice = slice(None)) -> np.ndarray:
    """A column for each value. An unknown one stands at the average of the `learnt` rows."""
    columns = (values[:, None] == np.arange(max(1, values[learnt].max() + 1))).astype(np.float32)
    columns[values < 0] = columns[learnt].sum(axis=0) / max(1, (values[learnt] >= 0).sum())
    return columns
