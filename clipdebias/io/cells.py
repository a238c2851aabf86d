"""Values of any type as text, in one spelling."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from clipdebias._utils.arrays import is_tensor, to_numpy
from clipdebias.io.names import LABEL_COLUMNS, is_box, is_output, plain

Columns = dict[str, list[str]]

_WHOLE = re.compile(r"^(-?\d+)[.,]00?$")  # as pandas saves a column of whole numbers with a gap
_WIDEST = 40  # characters; NumPy pads every cell to the longest, so longer text stays objects
_ALPHABET = 10  # this many letters in both cases are a set of letters, and no slip


def as_text(cell: object) -> str:
    """A cell as a spreadsheet shows it. A missing one is "", and a list of one is that one."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, float | np.floating):  # one gap makes floats of whole numbers
        return "" if np.isnan(cell) else str(int(cell) if float(cell).is_integer() else cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace").strip()
    if isinstance(cell, np.ndarray):
        return as_text(cell.tolist())
    if isinstance(cell, list | tuple) and len(cell) < 2:
        return as_text(cell[0]) if cell else ""
    if isinstance(cell, list | tuple | dict):
        return json.dumps(cell, default=as_text, ensure_ascii=False)
    # By name, as pandas need not be loaded.
    return "" if type(cell).__name__ in ("NoneType", "NAType", "NaTType") else str(cell).strip()


def given_cells(values: ArrayLike, name: str, count: int) -> list[str]:
    """A value for each row, from a column of shape (n,) or (n, 1), or from one-hot rows."""
    if is_tensor(values):
        values = to_numpy(values, name)
    column = values if isinstance(values, np.ndarray) else np.asarray(values, object)
    if column.ndim not in (1, 2) or len(column) != count:
        raise ValueError(f"{name} must have a value for each of {count} rows, not {column.shape}")
    if column.ndim == 1 or column.shape[1] == 1:
        return list(map(as_text, column.ravel()))
    if not ((column == 0) | (column == 1)).all():
        raise ValueError(f"{name} must have one value for each row, not {column.shape}")
    ticks = (column == 1).sum(axis=1)
    if ticks.max() > 1:
        raise ValueError(f"{name} has several values in row {ticks.argmax()}; a row can have one")
    names = np.array(list(map(str, getattr(values, "columns", range(column.shape[1])))))
    return np.where(ticks, names[(column == 1).argmax(axis=1)], "").tolist()


def is_kept(name: str, is_nested: bool) -> bool:
    """Lists and records are no column, unless they might hold labels, boxes or probabilities."""
    return not is_nested or plain(name) in LABEL_COLUMNS or is_box(name) or is_output(name)


def record_columns(records: Sequence[Mapping[str, object]]) -> Columns:
    """The fields of JSON objects. One that an object lacks is empty there."""
    names = dict.fromkeys(
        name
        for record in records
        for name, value in record.items()
        if is_kept(name, isinstance(value, list | dict))
    )
    return {name: [as_text(record.get(name)) for record in records] for name in names}


def stacked(parts: Iterable[tuple[int, Columns]]) -> Columns:
    """Columns one below another, each with its length. One that a part lacks is empty there."""
    columns: Columns = {}
    total = 0
    for count, part in parts:
        columns |= {name: [""] * total for name in part if name not in columns}
        for name, cells in columns.items():
            cells += part.get(name) or [""] * count
        total += count
    return columns


def one_spelling(
    cells: Sequence[str], differ: Callable[[], Collection[str]] = frozenset
) -> np.ndarray:
    """Values that differ only in case, spacing or a final ".0" take their commonest spelling.

    `differ` gives the `spelling_key`s whose spellings are known to be different things.
    """
    counts = Counter(cells)
    keys = {cell: spelling_key(cell) for cell in counts}
    usual = {cell: cell for cell in counts}
    if len(set(keys.values())) < len(keys):
        letters = Counter(keys[cell] for cell in counts if len(cell) == 1)
        both_cases = {key for key, count in letters.items() if count > 1}
        apart = {*differ(), *(both_cases if len(both_cases) >= _ALPHABET else ())}
        ranked = sorted(counts, key=lambda cell: (counts[cell], -len(cell), cell))
        commonest = {keys[cell]: cell for cell in ranked}
        usual = {cell: cell if key in apart else commonest[key] for cell, key in keys.items()}
    usual = {cell: _without_zero(text) for cell, text in usual.items()}
    kind = str if max(map(len, counts), default=0) <= _WIDEST else object
    return np.array([usual[cell] for cell in cells], kind)


def spelling_key(cell: str) -> str:
    """What the spellings of one value share."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    return _without_zero(" ".join(cell.casefold().split()))


def _without_zero(cell: str) -> str:
    return _WHOLE.sub(r"\1", cell) if cell.endswith((".0", ",0", ".00", ",00")) else cell
