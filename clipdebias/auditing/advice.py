"""What to do about the findings, as tables that are also saved as CSV."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import pandas as pd

from clipdebias._utils.labels import group_members
from clipdebias.auditing.blend import PROMPTS, SUBJECT, WHOLE
from clipdebias.auditing.heads import BLEND, Head
from clipdebias.auditing.own_model import Examined
from clipdebias.discovery.clues import Clues
from clipdebias.discovery.evidence import margins_of
from clipdebias.discovery.shortcut import Shortcut
from clipdebias.io.rows import Rows

# A hundred images measure an accuracy to within ten points, and a small class needs no more of
# its exceptions than it has of the rest. In a large one, a model would overlook so few.
_FEWEST, _ENOUGH, _NOTICED = 30, 100, 0.25
_SURE = 0.95  # of the certainty with which a class is usually recognised


@dataclass(frozen=True, eq=False)
class Advice:
    """Each table is saved under its name. Those of images are indexed by the labelled row."""

    collect: pd.DataFrame
    exceptions: pd.DataFrame
    wrong_labels: pd.DataFrame
    copies: pd.DataFrame
    conflicts: pd.DataFrame

    @cached_property
    def crossing(self) -> list[list[tuple[str, str]]]:
        """The paths and splits of each set of copies that crosses the given split."""
        return _mixed_sets(self.copies, "split")

    @cached_property
    def conflicting(self) -> list[list[tuple[str, str]]]:
        """The paths and labels of each picture that is filed under several classes."""
        return _mixed_sets(self.conflicts, "label")

    def files(self) -> dict[str, pd.DataFrame]:
        return {f"{field.name}.csv": getattr(self, field.name) for field in fields(self)}


HEADERS = {
    "collect": ["label", "shortcut", "value", "have", "add"],
    "exceptions": ["path", "label", "shortcut", "value", "answer"],
    "wrong_labels": ["path", "label", "likely_label", "probability"],
    "copies": ["path", "label", "split", "copy_set"],
    "conflicts": ["path", "label", "split", "copy_set"],
}


def advise(
    rows: Rows, examined: Examined, heads: Mapping[str, Head], clusters: np.ndarray
) -> Advice:
    clues, found = examined.clues, examined.found
    findings = found.having("confounded", "shortcut", "too few")
    copies = [members for members in group_members(clusters) if len(members) > 1]
    split = np.full(len(rows), "train") if rows.split is None else rows.split

    def images(name: str, entries: list[tuple]) -> pd.DataFrame:
        cells = [
            (rows.paths[row], clues.names[clues.classes[row]], *rest) for row, *rest in entries
        ]
        return pd.DataFrame(cells, [row for row, *_ in entries], HEADERS[name], object)

    def copy_sets(sets: list[np.ndarray]) -> list[tuple]:
        return [(row, split[row], number) for number, its in enumerate(sets, 1) for row in its]

    wanted = [*(w for one in findings for w in _lacking(one, clues, found.rows))]
    return Advice(
        pd.DataFrame(
            [*wanted, *_small_classes(clues, found.rows)], None, HEADERS["collect"], object
        ),
        images("exceptions", [e for one in findings for e in _against(one, examined)]),
        images("wrong_labels", list(_doubted(clues, heads))),
        images("copies", copy_sets(copies)),
        images("conflicts", copy_sets([its for its in copies if np.ptp(clues.classes[its])])),
    )


def _mixed_sets(copies: pd.DataFrame, column: str) -> list[list[tuple[str, str]]]:
    sets: dict[int, list[tuple[str, str]]] = {}
    for number, path, cell in zip(copies["copy_set"], copies["path"], copies[column], strict=True):
        sets.setdefault(number, []).append((path, str(cell)))
    return [its for its in sets.values() if len({cell for _, cell in its}) > 1]


def _lacking(shortcut: Shortcut, clues: Clues, counted: np.ndarray) -> Iterator[tuple]:
    """Each class needs the side of the shortcut that does not speak for it."""
    has = shortcut.values == shortcut.levels.index(shortcut.level)
    having, lacking = (
        np.bincount(clues.classes[counted & side], minlength=len(clues.names))
        for side in (has, ~has & (shortcut.values >= 0))
    )
    others = [level for level in shortcut.levels if level != shortcut.level]
    opposite = others[0] if len(others) == 1 else f"any but {shortcut.level}"
    sides = (shortcut.rare_in, shortcut.level, having), (shortcut.common_in, opposite, lacking)
    for labels, value, counts in sides:
        for code in np.flatnonzero(np.isin(clues.names, labels)):
            usual = having[code] + lacking[code] - counts[code]
            target = np.clip(usual, _FEWEST, max(_ENOUGH, _NOTICED * usual))
            if clues.answers is not None:  # these images need not be the ones that taught it
                target = counts[code] + target
            if counts[code] < target:
                yield (
                    clues.names[code],
                    shortcut.name,
                    value,
                    counts[code],
                    _about(int(target - counts[code])),
                )


def _small_classes(clues: Clues, counted: np.ndarray) -> Iterator[tuple]:
    sizes = np.bincount(clues.classes[counted], minlength=len(clues.names))
    target = max(_FEWEST, _ENOUGH // len(sizes)) if sizes.sum() < _ENOUGH else _FEWEST
    for code in np.flatnonzero(sizes < target):
        yield clues.names[code], "", "", sizes[code], _about(int(target - sizes[code]))


def _about(count: int) -> int:
    return -(-int(count) // 10) * 10


def _against(shortcut: Shortcut, examined: Examined) -> Iterator[tuple]:
    """Class by class, and in each the most wrongly answered first."""
    clues, scores = examined.clues, examined.scores
    rows = np.flatnonzero(shortcut.against & examined.found.rows)
    classes = clues.classes[rows]
    for row in rows[np.lexsort((margins_of(scores[rows], classes), classes))]:
        answer = clues.names[scores[row].argmax()] if scores[row].any() else ""
        yield row, shortcut.name, shortcut.levels[shortcut.values[row]], answer


def _doubted(clues: Clues, heads: Mapping[str, Head]) -> Iterator[tuple]:
    """Rows that every head, out of fold, gives to another class, as surely as it does that class's.

    The bar is that of confident learning (Northcutt et al., 2021).
    """
    blend = heads[BLEND]
    assert blend.certainty is not None
    is_right, count = blend.answers == clues.classes, len(clues.names)
    right = np.bincount(blend.answers[is_right], minlength=count)
    usual = np.bincount(blend.answers[is_right], blend.certainty[is_right], count) / right.clip(1)
    is_doubted = ~is_right & (blend.certainty >= np.maximum(_SURE * usual, 0.5)[blend.answers])
    for name in heads.keys() & blend.weights.keys() & {WHOLE, SUBJECT, PROMPTS}:
        is_doubted &= heads[name].answers != clues.classes
    rows = np.flatnonzero(is_doubted & (right >= _FEWEST / 3)[blend.answers])
    for row in rows[np.argsort(-blend.certainty[rows], kind="stable")]:
        yield row, clues.names[blend.answers[row]], round(float(blend.certainty[row]), 3)
