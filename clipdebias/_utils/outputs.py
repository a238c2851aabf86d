"""Writing result files without ever losing one, and opening them again."""

import csv
import io
import os
import re
import uuid
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)


@contextmanager
def replacing(target: Path) -> Iterator[BinaryIO]:
    """A file that takes `target`'s place only once it is whole.

    It is opened on entry, so that a place that cannot be written fails before the work is done.
    """
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder, not a file to write")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with open(draft, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.errno and error.filename in (None, os.fspath(draft)):
            raise OSError(error.errno, f"cannot write {target}: {error.strerror}") from error
        raise
    finally:
        draft.unlink(missing_ok=True)


def require_own_folder(folder: Path, is_ours: bool, kind: str) -> None:
    """Refuse a folder that holds anything, unless we made it."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file, not a folder to write in")
    leftovers = (".part", ".DS_Store")
    if (
        not is_ours
        and folder.exists()
        and any(not f.name.endswith(leftovers) for f in folder.iterdir())
    ):
        raise FileExistsError(f"{folder} is neither empty nor {kind}; choose another folder")


def require_readable_version(place: Path, version: int, newest: int) -> None:
    if version > newest:
        raise ValueError(f"{place} is in format {version}, which needs a newer clipdebias")


def read_arrays(file: Path, newest: int, required: Sequence[str]) -> dict[str, np.ndarray]:
    """The arrays of an .npz file, whose `format_version`, if any, is one that we read."""
    try:
        with open(file, "rb") as stream:
            arrays = dict(np.lib.npyio.NpzFile(stream, allow_pickle=False))
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"{file} is damaged, or holds more than plain arrays: {error}") from error
    require_readable_version(file, int(arrays.get("format_version", 0)), newest)
    if absent := [name for name in required if name not in arrays]:
        raise ValueError(f"{file} has no {absent[0]!r} array")
    return arrays


def as_csv(columns: Mapping[str, Iterable[object]]) -> bytes:
    """UTF-8 CSV in which a cell that a spreadsheet would run has a leading apostrophe."""

    def inert(cell: object) -> str:
        text = str(cell)
        runs = text.startswith(_FORMULA_STARTS) or text.lstrip().startswith(_FORMULA_STARTS)
        return f"'{text}" if runs and not _NUMBER.fullmatch(text) else text

    sheet = io.StringIO()
    # Such rows are quoted, so that a spreadsheet that splits at semicolons finds no new cell.
    rows = zip(*(map(inert, cells) for cells in columns.values()), strict=True)
    plain, quoted = csv.writer(sheet), csv.writer(sheet, quoting=csv.QUOTE_ALL)
    plain.writerow(columns)
    for row in rows:
        (quoted if any(";" in cell or "\t" in cell for cell in row) else plain).writerow(row)
    return sheet.getvalue().encode(errors="surrogateescape")
