"""Refusing pictures with several labels, whether in one cell or on several rows."""

import re
from collections.abc import Collection

import numpy as np

from clipdebias.io.cells import spelling_key
from clipdebias.io.listing import Listing

_FEW_CLASHES = 0.02  # of pictures; so few with two labels are slips, which the audit reports
_FEW_COMPOUNDS = 0.2  # of classes; "baseball bat" may well stand beside "baseball" and "bat"


def require_one_label_a_cell(listing: Listing, name: str, cells: list[str], is_named: bool) -> None:
    """A cell is several labels if it is a list, or is made of other cells."""
    distinct, advice = dict.fromkeys(cells), ""
    several = [
        cell
        for cell in distinct
        if re.fullmatch(r"[\[{].*,.*[\]}]", cell)
        or any(part != cell for part in re.split(r"\s*[|;]\s*", cell) if part and part in distinct)
        or _joins(cell, r"\s*,\s*", distinct)
    ]
    compounds = [] if is_named else [cell for cell in distinct if _joins(cell, r"\s+", distinct)]
    if not several and len(compounds) > _FEW_COMPOUNDS * len(distinct):
        several, advice = compounds, f"; if it is one, give --label {name}"
    if several:
        problem = f"{several[0][:80]!r} is several labels, but a picture can have only one{advice}"
        raise listing.fault(cells.index(several[0]), problem)


def require_one_row_a_picture(listing: Listing, label: np.ndarray) -> None:
    """Refuse a table that has a row for each of a picture's labels or boxes."""
    paths = listing.paths
    if not listing.is_table or len(set(paths)) == len(paths):
        return
    names, first = label.tolist(), dict[str, int]()
    repeats = [row for row, path in enumerate(paths) if first.setdefault(path, row) != row]
    clashes = [row for row in repeats if names[row] != names[first[paths[row]]]]
    if listing.boxes:
        problem = f"{paths[repeats[0]]} has several boxes, but a picture can have only one label"
        raise listing.fault(repeats[0], problem)
    if clashes:
        row = clashes[0]
        both = f"{names[first[paths[row]]]!r} and {names[row]!r}"
        error = listing.fault(
            row, f"{paths[row]} has several labels, {both}, but can have only one"
        )
        if len(clashes) > _FEW_CLASHES * len(first):
            raise error
        listing.warnings.append(str(error))


def _joins(cell: str, separator: str, distinct: Collection[str]) -> bool:
    parts = re.split(separator, cell)
    is_number = spelling_key(cell).isdigit()  # 1,0 as much of Europe writes it
    return len(parts) > 1 and not is_number and all(part and part in distinct for part in parts)
