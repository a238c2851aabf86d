"""Tables with one column for each class, as Roboflow and `get_dummies` write them."""

import re
from collections import Counter
from contextlib import suppress

import numpy as np

from clipdebias.io.cells import Columns
from clipdebias.io.listing import Listing

_PREFIX = re.compile(r"^(label|class|category|target)_", re.I)
_WORDS = {"true": True, "false": False, "": False}
_MOSTLY = 0.75  # a column with this share of ticks is one of ticks, with slips


def tick(cell: str) -> bool | None:
    """Yes for 1 or true, no for 0, false or nothing, and otherwise None."""
    with suppress(ValueError):
        return {1.0: True, 0.0: False}.get(float(cell.replace(",", ".")))
    return _WORDS.get(cell.lower())


def class_of(column: str) -> str:
    """The class that a column of this name ticks."""
    return _PREFIX.sub("", column)


def ticked_classes(
    listing: Listing, columns: Columns, is_sure: bool
) -> tuple[list[str], list[str]] | None:
    """Each row's class, and the classes' columns.

    Unless it `is_sure` that there are no other labels, every row that is filled in must have
    exactly one tick.
    """
    ticks, slips = {}, {}
    for name, cells in columns.items():
        counts = Counter(cells)
        meanings = {cell: tick(cell) for cell in counts} if len(counts) < 10 else {}
        odd = [cell for cell in counts if meanings.get(cell) is None]
        if not odd:
            ticks[name] = np.array([meanings[cell] for cell in cells], bool)
        elif sum(counts[cell] for cell in odd) + counts[""] <= (1 - _MOSTLY) * len(cells):
            slips[name] = odd[0]
    dummies = {name: column for name, column in ticks.items() if _PREFIX.match(name)}
    ticks = dummies if len(dummies) > 1 else ticks
    if not ticks:
        return None
    matrix, names = np.column_stack(list(ticks.values())), np.array(list(map(class_of, ticks)))
    totals = matrix.sum(axis=1)
    is_exact = totals.max() == 1 and not any(
        columns[name][row] for row in np.flatnonzero(totals == 0) for name in ticks
    )
    if is_sure and slips and not is_exact:
        name, cell = next(iter(slips.items()))
        raise listing.fault(columns[name].index(cell), f"{name!r} is {cell!r}, not 0 or 1")
    if len(ticks) < 2 or not (is_sure or is_exact):
        return None
    if totals.max() > 1:
        row = int(np.argmax(totals > 1))
        raise listing.fault(
            row,
            f"it has several labels ({', '.join(names[matrix[row]][:4])}), but a picture can have "
            "only one; to tell one column's 0 from its 1, name it with --label",
        )
    return np.where(totals, names[matrix.argmax(axis=1)], "").tolist(), list(ticks)
