"""Writing result files without ever losing one, and opening them again."""

import csv
import io
import os
import re
import sys
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np

_DRAFT = re.compile(r"\.[0-9a-f]{32}(-\w+)?\.part")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)


@contextmanager
def replacing(target: Path) -> Iterator[BinaryIO]:
    """A file that takes `target`'s place only once it is whole.

    It is opened on entry, so that a place that cannot be written fails before the work is done.
    """
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder, not a file to write")
    tag = f"-{zlib.crc32(os.fsencode(target.name)):08x}"  # the name itself may be too long
    draft = _draft_in(target.parent, tag)
    clear_drafts(target.parent, tag)
    try:
        with _in_use(draft) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            if sys.platform == "win32":  # which cannot rename an open file
                file.close()
            os.replace(draft, target)
    except OSError as error:
        if error.errno and error.filename in (None, os.fspath(draft)):
            raise OSError(error.errno, f"cannot write {target}: {error.strerror}") from error
        raise


@contextmanager
def claiming(folder: Path) -> Iterator[None]:
    """Keep other runs out of a folder. The claim ends with this process, however that ends."""
    with _in_use(claim := _draft_in(folder, "-claim")):
        if clear_drafts(folder, "-claim", own=claim):
            raise FileExistsError(f"another run is writing to {folder}; choose another folder")
        yield


def clear_drafts(folder: Path, tag: str = "", own: Path | None = None) -> list[Path]:
    """Delete the drafts that killed runs left, and return those that are still being written."""
    in_use = []
    for draft in folder.glob(f".*{tag}.part"):
        if draft == own or not _DRAFT.fullmatch(draft.name):
            continue
        try:
            with open(draft, "r+b") as file:
                _lock(file)
            draft.unlink()  # which Windows refuses while its writer has it open
        except BlockingIOError, PermissionError:
            in_use.append(draft)
        except OSError:  # it was finished meanwhile, or this disk has no locks to tell by
            continue
    return in_use


def _draft_in(folder: Path, tag: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f".{uuid.uuid4().hex}{tag}.part"


@contextmanager
def _in_use(draft: Path) -> Iterator[BinaryIO]:
    try:
        with open(draft, "xb") as file:
            with suppress(OSError):  # some network disks have no locks
                _lock(file)
            yield file
    finally:
        draft.unlink(missing_ok=True)


def _lock(file: BinaryIO) -> None:
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def require_replaceable(
    file: Path, is_ours: Callable[[Path], bool], kind: str, inputs: Iterable[Path] = ()
) -> None:
    """Refuse to write over an input, or over a file that is neither empty nor of this `kind`."""
    if not file.exists() or file.is_dir():  # `replacing` refuses a folder
        return
    if any(given.exists() and file.samefile(given) for given in inputs):
        raise FileExistsError(f"{file} is the input; choose another file to write")
    if not file.is_file() or (file.stat().st_size and not is_ours(file)):
        raise FileExistsError(f"{file} exists, and is not {kind}; choose another, or delete it")


def require_own_folder(folder: Path, is_ours: bool, kind: str) -> None:
    """Refuse a folder that holds anything, unless we made it."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file, not a folder to write in")
    names = [] if is_ours or not folder.exists() else os.listdir(folder)
    if any(name != ".DS_Store" and not _DRAFT.fullmatch(name) for name in names):
        raise FileExistsError(f"{folder} is neither empty nor {kind}; choose another folder")


def require_readable_version(place: Path, version: int, newest: int) -> None:
    if version > newest:
        raise ValueError(f"{place} is in format {version}, which needs a newer clipdebias")


def read_arrays(file: Path, newest: int, required: Sequence[str]) -> dict[str, np.ndarray]:
    """The arrays of an .npz file, whose `format_version`, if any, is one that we read."""
    try:
        with open(file, "rb") as stream:
            arrays = dict(np.lib.npyio.NpzFile(stream, allow_pickle=False))
    except (ValueError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{file} is damaged, or holds more than plain arrays: {error}") from error
    require_readable_version(file, int(arrays.get("format_version", 0)), newest)
    if absent := [name for name in required if name not in arrays]:
        raise ValueError(f"{file} has no {absent[0]!r} array")
    return arrays


def csv_header(file: Path) -> list[str]:
    """The first row of what may be any kind of file."""
    with open(file, encoding="utf-8", errors="replace", newline="") as stream:
        return next(csv.reader([stream.readline(1 << 17).replace("\0", "")]))


def as_csv(columns: Mapping[str, Iterable[object]], header: bool = True) -> bytes:
    """UTF-8 CSV in which a cell that a spreadsheet would run has a leading apostrophe."""

    def inert(cell: object) -> str:
        text = str(cell)
        runs = text.startswith(_FORMULA_STARTS) or text.lstrip().startswith(_FORMULA_STARTS)
        return f"'{text}" if runs and not _NUMBER.fullmatch(text) else text

    sheet = io.StringIO()
    # Such rows are quoted, so that a spreadsheet that splits at semicolons finds no new cell.
    rows = zip(*(map(inert, cells) for cells in columns.values()), strict=True)
    plain, quoted = csv.writer(sheet), csv.writer(sheet, quoting=csv.QUOTE_ALL)
    for row in chain([tuple(map(inert, columns))] * header, rows):
        (quoted if any(";" in cell or "\t" in cell for cell in row) else plain).writerow(row)
    return sheet.getvalue().encode(errors="surrogateescape")
