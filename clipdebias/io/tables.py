"""Reading tables as people save them: CSV, TSV, JSON Lines, Excel, Parquet or a DataFrame."""

import csv
import io
import json
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeGuard

from clipdebias.encoding.sources import SUFFIXES
from clipdebias.io.cells import Columns, as_text, record_columns
from clipdebias.io.names import ID_COLUMNS, PATH_COLUMNS, folded, plain

if TYPE_CHECKING:
    import _csv

    import pandas as pd

PARQUET = (".parquet", ".pq")
_JSON_LINES = (".jsonl", ".ndjson")
_EXCEL = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", *_JSON_LINES, *PARQUET, *_EXCEL)
ROLES = ("path", "label", "attribute", "split")
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30  # rows, which leaves room for a title and notes
_HEADER_WORDS = {*PATH_COLUMNS, *ID_COLUMNS, *ROLES}
_AGAIN = " (again)"  # marks a column whose name is taken


@dataclass(frozen=True)
class Table:
    """Columns of text without stray spaces."""

    file: Path | None
    lines: Sequence[int]  # where each row is in its source
    columns: Columns
    unit: str = "line"

    def __str__(self) -> str:
        return str(self.file or "the table")

    def find(self, name: str) -> str | None:
        """The column of this name, in any letter case."""
        found = next((known for known in self.columns if folded(known) == folded(name)), None)
        if found is not None and found + _AGAIN in self.columns:
            raise ValueError(f"{self} has more than one {name!r} column")
        return found

    def require(self, name: str) -> str:
        """`find`, for a column that must be there."""
        if (found := self.find(name)) is None:
            others = f"; its columns are {', '.join(self.columns)[:300]}" if self.columns else ""
            raise ValueError(f"{self} has no {name!r} column{others}")
        return found

    def filled(self, column: str) -> list[str]:
        """The cells of a column that may have no gap."""
        if "" in (cells := self.columns[column]):
            raise self.fault(cells.index(""), f"the {column!r} cell is empty")
        return cells

    def place(self, row: int) -> str:
        """Where a user finds this row."""
        return f"{self}, {self.unit} {self.lines[row]}"

    def fault(self, row: int, problem: str) -> ValueError:
        """An error that names the row."""
        return ValueError(f"{self.place(row)}: {problem}")


def is_frame(value: object) -> "TypeGuard[pd.DataFrame]":
    """Whether this is a DataFrame, without importing pandas."""
    pandas = sys.modules.get("pandas")  # whoever has a DataFrame has imported pandas
    return pandas is not None and isinstance(value, pandas.DataFrame)


def read_table(source: "str | os.PathLike[str] | pd.DataFrame", columns: Sequence[str]) -> Table:
    """Read just `columns`, which must be there, in any letter case, and have no empty cell."""
    table = read_whole_table(source, columns)
    if not all(map(table.find, columns)):
        raise ValueError(
            f"{table} has no header row with the column(s) {', '.join(columns)}; "
            f"it starts with {', '.join(table.columns)[:100]!r}"
        )
    return replace(table, columns={name: table.filled(table.require(name)) for name in columns})


def read_whole_table(
    source: "str | os.PathLike[str] | pd.DataFrame", expected: Sequence[str] = ()
) -> Table:
    """Read every column. `expected` names help to find the header. Empty rows are not rows."""
    if is_frame(source):
        cells = [list(map(as_text, column.tolist())) for _, column in source.items()]
        table = table_of(None, range(len(source)), zip(source.columns, cells, strict=True), "row")
    elif (file := Path(source)).suffix.lower() in PARQUET:
        from clipdebias.io.parquet import read_columns  # pyarrow, which text does without

        count, columns = read_columns(file)
        table = table_of(file, range(count), columns.items(), "row")
    elif file.suffix.lower() in _EXCEL:
        table = _from_workbook(file, expected)
    elif file.suffix.lower() in (*_JSON_LINES, ".json"):
        table = _from_json(file)
    else:
        table = _from_text(file, expected)
    table = _without_empty_rows(table)
    if not table.lines:
        raise ValueError(f"{table} has no rows below its header")
    return table


def table_of(
    file: Path | None, lines: Sequence[int], columns: Iterable[tuple[object, list[str]]], unit: str
) -> Table:
    """A table in which every column has a name of its own."""
    named: Columns = {}
    taken: dict[str, str] = {}
    for position, (heading, cells) in enumerate(columns, start=1):
        name = " ".join(as_text(heading).split())
        if not name and not any(cells):
            continue
        name = folded(name) if folded(name) in ROLES else name or f"column {position}"
        while folded(name) in taken:
            name = taken[folded(name)] + _AGAIN
        taken[folded(name)], named[name] = name, cells
    return Table(file, lines, named, unit)


def _without_empty_rows(table: Table) -> Table:
    if any("" not in cells for cells in table.columns.values()):
        return table
    kept = [r for r, cells in enumerate(zip(*table.columns.values(), strict=True)) if any(cells)]
    columns = {name: [cells[row] for row in kept] for name, cells in table.columns.items()}
    return replace(table, lines=[table.lines[row] for row in kept], columns=columns)


def _text_of(file: Path) -> str:
    """Excel saves UTF-8 or UTF-16 with a mark, or else Windows-1252."""
    from ftfy import guess_bytes

    text = guess_bytes(file.read_bytes())[0].removeprefix("\ufeff")
    if "\0" in text[:4096]:
        advice = "unpack it first" if text.startswith("PK") else "save it as CSV"
        raise ValueError(f"{file} is not a table, a picture or a tar file; {advice}")
    return text


def _from_text(file: Path, expected: Sequence[str]) -> Table:
    text = _text_of(file)

    def parsed(text: str, separator: str, strict: bool = False) -> "_csv.Reader":
        lines = io.StringIO(text, newline=None)
        return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)

    def promise(separator: str) -> tuple[int, int, int]:
        """The right separator finds known names, and rows of one width."""
        widths = Counter(len(cells) for cells in starts[separator] if len(cells) > 1)
        width, count = (widths.most_common(1) or [(0, 0)])[0]
        return _find_header(starts[separator], expected)[0], count, width

    start = text[: csv.field_size_limit() // 2]
    starts = {mark: list(islice(parsed(start, mark), 2 * _HEADER_WITHIN)) for mark in _SEPARATORS}
    separator = max(starts, key=promise)
    spaced = [cells for cells in islice(parsed(start, " "), _HEADER_WITHIN) if cells]
    if not any(promise(separator)) and all(_names_a_picture(cells[:1]) for cells in spaced):
        separator, starts[" "] = " ", spaced  # a list of "FILE LABEL"

    # Strict, or an unclosed quotation mark would swallow the rows below it.
    rows = parsed(text, separator, strict=True)
    try:
        header = _find_header(starts[separator], expected)[1]
        return _collect(file, "line", ((rows.line_num, cells) for cells in rows), header)
    except csv.Error as error:
        raise ValueError(f"{file}, line {rows.line_num}: {error}; check its quotes") from error


def _from_workbook(file: Path, expected: Sequence[str]) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(file) as book:
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
                for name in book.sheet_names
            }
    except CalamineError as error:
        raise ValueError(f"cannot read {file}: {error}") from error
    rows = {name: [list(map(as_text, r)) for r in sheet] for name, sheet in sheets.items() if sheet}
    if not rows:
        raise ValueError(f"{file} has no rows")
    headers = {name: _find_header(sheet, expected) for name, sheet in rows.items()}
    most = max(known for known, _ in headers.values())
    best = [name for name, (known, _) in headers.items() if known == most]
    if len(best) > 1:
        raise ValueError(f"{file} has a table on several sheets ({', '.join(best)}); keep one")
    return _collect(file, "row", enumerate(rows[best[0]], start=1), headers[best[0]][1])


def _from_json(file: Path) -> Table:
    """An object on each line, or in a .json file a list of them."""
    text = _text_of(file)
    is_whole = text.lstrip().startswith("[") or not text.lstrip().partition("\n")[0].count("}")
    pieces = [text] if is_whole else io.StringIO(text, newline=None)
    found = {}
    for line, piece in enumerate(pieces, start=1):
        try:
            if piece.strip():
                found[line] = json.loads(piece)
        except json.JSONDecodeError as error:
            where = f"{file}, line {line + error.lineno - 1 if is_whole else line}"
            raise ValueError(f"{where}: it is not JSON ({error.msg})") from error
    if is_whole and isinstance(found.get(1), list):
        found = dict(enumerate(found[1], start=1))
    unit = "entry" if is_whole else "line"
    for line, record in found.items():
        if not isinstance(record, dict):
            raise ValueError(f"{file}, {unit} {line}: it must be an object with a picture's fields")
        if {"images", "annotations"} <= record.keys():
            raise ValueError(f"{file} holds COCO's boxes, but a picture can have only one label")
    return table_of(file, list(found), record_columns(list(found.values())).items(), unit)


def _find_header(rows: Sequence[list[str]], expected: Sequence[str]) -> tuple[int, int | None]:
    """How many known names the header has, and its position. A bare list of files has none."""
    wanted = _HEADER_WORDS | set(map(plain, expected))
    ranked, is_above = [], True
    for position, cells in enumerate(rows[:_HEADER_WITHIN]):
        names = [plain(cell) for cell in cells if cell.strip()]
        known = len(wanted.intersection(names))
        if _names_a_picture(cells):
            is_above = False
        elif names and (is_above or known > 1):
            ranked.append((known, len(names), -position))
    return (max(ranked)[0], -max(ranked)[2]) if ranked else (0, None)


def _names_a_picture(cells: Sequence[str]) -> bool:
    return any(cell.strip().lower().endswith(SUFFIXES) for cell in cells)


def _collect(
    file: Path, unit: str, rows: Iterator[tuple[int, list[str]]], header_row: int | None
) -> Table:
    header = None if header_row is None else next(islice(rows, header_row, None))[1]
    lines: list[int] = []
    flat: list[str] = []  # a list for each row would keep the garbage collector busy
    for line, cells in rows:
        if not "".join(cells).strip():
            continue
        header = header or [""] * len(cells)
        if len(cells) != len(header):
            if "".join(cells[len(header) :]).strip():
                raise ValueError(
                    f"{file}, {unit} {line}: more cells than headers; "
                    "quote any that holds the separator"
                )
            cells = (cells + [""] * len(header))[: len(header)]
        lines.append(line)
        flat += cells
    names = header or []
    columns = ([cell.strip() for cell in flat[at :: len(names)]] for at in range(len(names)))
    return table_of(file, lines, zip(names, columns, strict=True), unit)
