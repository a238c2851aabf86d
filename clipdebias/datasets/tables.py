"""Reading CSV and TSV tables as people save them."""

import csv
import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30  # rows, which leaves room for a title and notes


@dataclass(frozen=True)
class Table:
    """The columns that were asked for, as text without stray spaces."""

    file: Path
    lines: list[int]  # where each row is in the file
    columns: dict[str, list[str]]

    def paths(self, column: str) -> list[str]:
        """A column of file names, which are relative to the table, with either kind of slash."""
        folder = os.path.dirname(self.file)
        return [os.path.join(folder, name.replace("\\", "/")) for name in self.columns[column]]

    def fault(self, row: int, problem: str) -> ValueError:
        return ValueError(f"{self.file}, line {self.lines[row]}: {problem}")


def read_table(file: str | os.PathLike[str], columns: Sequence[str]) -> Table:
    """Read the lower-case `columns`, in none of which a cell may be empty.

    The header is the first row that names them all. Rows that are wholly empty are not rows.
    """
    file = Path(file)
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{file} is not UTF-8 text; save it as 'CSV UTF-8'") from error
    separator, header_row, header = _find_header(file, text, columns)
    places = {name: header.index(name) for name in columns}
    table = Table(file, [], {name: [] for name in columns})
    # Strict, or an unclosed quotation mark would swallow the rows below it.
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in islice(reader, header_row + 1, None):
            cells = [cell.strip() for cell in cells]
            if not any(cells):
                continue
            table.lines.append(reader.line_num)
            if any(cells[len(header) :]):
                raise table.fault(
                    -1, f"more cells than headers; quote any that holds {separator!r}"
                )
            for name, place in places.items():
                if place >= len(cells) or not cells[place]:
                    raise table.fault(-1, f"the {name!r} cell is empty")
                table.columns[name].append(cells[place])
    except csv.Error as error:
        raise ValueError(f"{file}, line {reader.line_num}: {error}; check its quotes") from error
    if not table.lines:
        raise ValueError(f"{file} has no rows below its header")
    return table


def _find_header(file: Path, text: str, columns: Sequence[str]) -> tuple[str, int, list[str]]:
    """The separator, and the header's position and names."""
    start = text[: csv.field_size_limit() // 2]
    for separator in _SEPARATORS:
        rows = csv.reader(io.StringIO(start), delimiter=separator, skipinitialspace=True)
        for position, cells in enumerate(islice(rows, _HEADER_WITHIN)):
            header = [cell.strip().casefold() for cell in cells]
            if all(name in header for name in columns):
                if repeated := [name for name in columns if header.count(name) > 1]:
                    raise ValueError(f"{file} has more than one {repeated[0]!r} column")
                return separator, position, header
    raise ValueError(f"{file} has no header row with the column(s) {', '.join(columns)}")
