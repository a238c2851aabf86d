"""Reading tables as people save them: CSV, TSV, Excel, Parquet or a DataFrame."""

import csv
import io
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30  # rows, which leaves room for a title and notes
_EXCEL = (".xlsx", ".xlsm", ".xls", ".ods")


@dataclass(frozen=True)
class Table:
    """The columns that were asked for and found, as text without stray spaces."""

    file: Path | None
    lines: Sequence[int]  # where each row is in its source
    columns: dict[str, list[str]]
    unit: str = "line"

    def paths(self, column: str) -> list[str]:
        """A column of file names, which are relative to the table, with either kind of slash."""
        folder = os.path.dirname(self.file or "")
        return [os.path.join(folder, name.replace("\\", "/")) for name in self.columns[column]]

    def fault(self, row: int, problem: str) -> ValueError:
        return ValueError(f"{self.file or 'the table'}, {self.unit} {self.lines[row]}: {problem}")


def is_frame(value: object) -> bool:
    pandas = sys.modules.get("pandas")  # whoever has a DataFrame has imported pandas
    return pandas is not None and isinstance(value, pandas.DataFrame)


def read_table(
    source: Any, columns: Sequence[str], optional: Sequence[str] = (), gaps: Sequence[str] = ()
) -> Table:
    """Read `columns`, and those of `optional` that are there. Only `gaps` may have empty cells.

    The header is the first row that names all of `columns`, in any letter case. Rows that are
    wholly empty are not rows.
    """
    if is_frame(source):
        table = _from_frame(source, None, columns, optional)
    elif (file := Path(source)).suffix.lower() in (".parquet", ".pq"):
        table = _from_frame(_with_pandas("read_parquet", file), file, columns, optional)
    elif file.suffix.lower() in _EXCEL:
        table = _from_workbook(file, columns, optional)
    else:
        table = _from_text(file, columns, optional)
    if not table.lines:
        raise ValueError(f"{table.file or 'the table'} has no rows below its header")
    for name, cells in table.columns.items():
        if name not in gaps and "" in cells:
            raise table.fault(cells.index(""), f"the {name!r} cell is empty")
    return table


def _from_text(file: Path, columns: Sequence[str], optional: Sequence[str]) -> Table:
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{file} is not UTF-8 text; save it as 'CSV UTF-8'") from error
    start = text[: csv.field_size_limit() // 2]
    for separator in _SEPARATORS:
        rows = csv.reader(io.StringIO(start), delimiter=separator, skipinitialspace=True)
        if (header_row := _find_header(rows, columns)) is not None:
            break
    else:
        raise _no_header(file, columns, start.strip().partition("\n")[0])

    def numbered_rows() -> Iterator[tuple[int, list[str]]]:
        # Strict, or an unclosed quotation mark would swallow the rows below it.
        rows = csv.reader(
            io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True
        )
        try:
            yield from ((rows.line_num, cells) for cells in islice(rows, header_row, None))
        except csv.Error as error:
            raise ValueError(f"{file}, line {rows.line_num}: {error}; check its quotes") from error

    return _collect(file, "line", numbered_rows(), [*columns, *optional])


def _from_workbook(file: Path, columns: Sequence[str], optional: Sequence[str]) -> Table:
    settings = {"sheet_name": None, "header": None, "dtype": object, "na_filter": False}
    found, start = {}, ""
    for name, sheet in _with_pandas("read_excel", file, engine="calamine", **settings).items():
        rows = [list(map(_text, row)) for row in sheet.itertuples(index=False)]
        start = start or next((", ".join(row) for row in rows if any(row)), "")
        if (header_row := _find_header(rows, columns)) is not None:
            found[name] = islice(enumerate(rows, start=1), header_row, None)
    if not found:
        raise _no_header(file, columns, start)
    if len(found) > 1:
        raise ValueError(f"{file} has a table on several sheets ({', '.join(found)}); keep one")
    return _collect(file, "row", found.popitem()[1], [*columns, *optional])


def _from_frame(
    frame: Any, file: Path | None, columns: Sequence[str], optional: Sequence[str]
) -> Table:
    header = list(map(str, frame.columns))
    if _find_header([header], columns) is None:
        raise _no_header(file, columns, ", ".join(header))
    filled = frame.notna().any(axis=1).to_numpy().nonzero()[0]
    cells = {}
    for name, place in _places(file, header, [*columns, *optional]).items():
        column = frame.iloc[filled, place].astype(object)
        cells[name] = list(map(_text, column.where(column.notna(), "")))
    return Table(file, filled.tolist(), cells, "row")


def _collect(
    file: Path, unit: str, rows: Iterator[tuple[int, list[str]]], names: Sequence[str]
) -> Table:
    """The table whose header is the first of `rows`."""
    _, header = next(rows)
    places = _places(file, header, names)
    lines: list[int] = []
    table = Table(file, lines, {name: [] for name in places}, unit)
    for line, cells in rows:
        cells = [cell.strip() for cell in cells]
        if not any(cells):
            continue
        lines.append(line)
        if any(cells[len(header) :]):
            raise table.fault(-1, "more cells than headers; quote any that holds the separator")
        for name, place in places.items():
            table.columns[name].append(cells[place] if place < len(cells) else "")
    return table


def _find_header(rows: Iterable[list[str]], columns: Sequence[str]) -> int | None:
    for position, cells in enumerate(islice(rows, _HEADER_WITHIN)):
        if set(map(_folded, columns)) <= set(map(_folded, cells)):
            return position
    return None


def _places(file: Path | None, header: list[str], names: Sequence[str]) -> dict[str, int]:
    header = list(map(_folded, header))
    if repeated := [name for name in names if header.count(_folded(name)) > 1]:
        raise ValueError(f"{file or 'the table'} has more than one {repeated[0]!r} column")
    return {name: header.index(_folded(name)) for name in names if _folded(name) in header}


def _no_header(file: Path | None, columns: Sequence[str], first_row: str) -> ValueError:
    problem = f"{file or 'the table'} has no header row with the column(s) {', '.join(columns)}"
    return ValueError(problem + (f"; it starts with {first_row[:100]!r}" if first_row else ""))


def _with_pandas(reader: str, file: Path, **settings: Any) -> Any:
    import pandas  # half a second, which a text table does without

    try:
        return getattr(pandas, reader)(file, **settings)
    except Exception as error:  # each engine has exception types of its own
        raise ValueError(f"cannot read {file}: {error}") from error


def _folded(name: str) -> str:
    return " ".join(name.casefold().split())


def _text(cell: object) -> str:
    """A cell as a spreadsheet shows it: one gap makes pandas store whole numbers as floats."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
