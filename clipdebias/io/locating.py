"""Which column of a table names the pictures, and where those are."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial

from clipdebias.encoding.sources import SUFFIXES, walk_images
from clipdebias.io.cells import spelling_key
from clipdebias.io.names import (
    ID_COLUMNS,
    LABEL_COLUMNS,
    PATH_COLUMNS,
    called,
    is_filler,
    split_in,
)
from clipdebias.io.tables import Table

_SAMPLE = 25  # cells of a column that are tried


class NoPictures(ValueError):
    """No column of a table names pictures."""


class Finder:
    """Finds the pictures under a folder by their names, with or without a suffix."""

    def __init__(self, folder: str, images: Sequence[str] | None = None) -> None:
        self.folder, self._images = folder, images

    def matches(self, cell: str, label: str = "") -> list[str]:
        """The files that a cell could mean. Of several, those in the folder `label` if any."""
        *folders, name = _folded(cell).split("/")
        stem = _stem(name)
        if folders:
            found = self._by_parent.get((folders[-1], stem)) or self._by_parent.get(("", stem), [])
            found = [path for path in found if self._ends_alike(path, folders)]
        elif len(found := self._by_stem.get(stem, [])) > 1:
            found = self._by_parent.get((_folded(label), stem), found) if label else found
        if name.endswith(SUFFIXES):
            return [path for path in found if _folded(path).endswith(name)]
        return found

    def folders_of(self, path: str) -> list[str]:
        """The folders between this one and a picture."""
        return _folded(path.removeprefix(self.folder)).lstrip("/").split("/")[:-1]

    def _ends_alike(self, path: str, folders: list[str]) -> bool:
        pairs = zip(reversed(self.folders_of(path)), reversed(folders), strict=False)
        return all(ours == theirs or theirs in ("", ".", "..") for ours, theirs in pairs)

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        with suppress(PermissionError):  # a table's folder may hold much that is not the user's
            for path in self._near() if self._images is None else self._images:
                index[_stem(_folded(path).rpartition("/")[2])].append(path)
        return index

    @cached_property
    def _by_parent(self) -> dict[tuple[str, str], list[str]]:
        index = defaultdict(list)
        for stem, paths in self._by_stem.items():
            for path in paths:
                index["".join(self.folders_of(path)[-1:]), stem].append(path)
        return index

    def _near(self) -> list[str]:
        """The pictures under the folder, or else in an images/ beside it."""
        if found := list(walk_images(self.folder or os.curdir)):
            return found if self.folder else list(map(os.path.normpath, found))
        beside = os.scandir(os.path.normpath(os.path.join(self.folder, os.pardir)))
        folders = sorted(entry.path for entry in beside if is_filler(entry.name) and entry.is_dir())
        return [path for folder in folders for path in walk_images(folder)]


def locate(
    table: Table, named: str | None, finder: Finder | None = None
) -> tuple[str, list[str], list[str]]:
    """The column that names the pictures, each row's file, and anything to warn of."""
    folder = os.path.dirname(table.file or "")
    finder = finder or Finder(folder)
    fixed = table.find("path") if named is None else table.require(named)
    samples = {name: _sample(cells) for name, cells in table.columns.items()}

    beside = partial(_under, _base(table, samples))
    direct = [name for name, cells in samples.items() if any(map(os.path.isfile, beside(cells)))]
    if fixed is None or fixed in direct:  # files of other kinds, such as captions, are no rivals
        direct = [name for name in direct if name == fixed or _has_suffix(samples[name])]
    if fixed is not None and fixed in direct:
        column, paths = fixed, beside(table.filled(fixed))
        rivals = [n for n in direct if named is None and beside(table.columns[n]) != paths]
        warning = "both 'path' and {!r} name pictures; 'path' was read, and --path names another"
        return column, paths, [warning.format(name) for name in rivals[:1]]
    if direct and fixed is None:
        options = {name: beside(table.columns[name]) for name in direct}
    else:
        names = [fixed] if fixed else _searchable(table, samples, finder)
        options = {name: _searched(table, name, finder) for name in names}
    if not options:  # the files are elsewhere, and the error about them will say where we looked
        usual = called(table.columns, PATH_COLUMNS)
        usual = usual or [name for name, cells in samples.items() if _has_suffix(cells)]
        options = {name: beside(table.columns[name]) for name in usual}
    if not options:
        raise NoPictures(
            f"{table} has no column that names pictures under {folder or 'this folder'}; its "
            f"columns are {', '.join(table.columns)[:300]}. Name one with --path"
        )
    column, *others = sorted(options, key=lambda name: not called([name], PATH_COLUMNS))
    if rivals := [name for name in others if options[name] != options[column]]:
        raise ValueError(
            f"{table} names different pictures in {column!r} and {rivals[0]!r}; "
            "choose one with --path"
        )
    table.filled(column)
    return column, options[column], []


def _base(table: Table, samples: dict[str, list[str]]) -> str:
    """The folder that paths start from: the table's, or the one above, as from annotations/."""
    folder = os.path.dirname(table.file or "")
    above = os.path.normpath(os.path.join(folder, os.pardir))
    cells = [cell for column in samples.values() for cell in column if _has_suffix([cell])]
    if table.file is None or any(map(os.path.isfile, _under(folder, cells))):
        return folder
    nested = [cell for cell in cells if "/" in _folded(cell)]
    return above if any(map(os.path.isfile, _under(above, nested))) else folder


def _under(folder: str, cells: list[str]) -> list[str]:
    return [os.path.join(folder, cell.replace("\\", "/")) for cell in cells]


def _searchable(table: Table, samples: dict[str, list[str]], finder: Finder) -> list[str]:
    """The likeliest columns whose cells are pictures' names. Small numbers match by accident."""
    found = [
        name
        for name, cells in samples.items()
        if cells and 2 * sum(bool(finder.matches(cell)) for cell in cells) >= len(cells)
    ]
    distinct = [name for name in found if len(set(table.columns[name])) == len(table.lines)]
    return (
        [name for name in found if _has_suffix(samples[name])]
        or called(found, PATH_COLUMNS)
        or called(found, ID_COLUMNS)
        or [name for name in distinct if not "".join(samples[name]).isdigit()]
        or distinct
    )


def _searched(table: Table, column: str, finder: Finder) -> list[str]:
    """Each row's file, wherever it is. Its split and label tell files of one name apart."""
    cells, blank = table.columns[column], [""] * len(table.lines)
    labels = [table.columns[name] for name in called(table.columns, LABEL_COLUMNS)] or [blank]
    own = split_in(table.file.stem) if table.file else None
    # A table that lists each name once, and names no split, is of the training pictures.
    splits = table.columns.get("split") or ["train" * (len(set(cells)) == len(cells))] * len(cells)
    found = [finder.matches(cell, label) for cell, label in zip(cells, labels[0], strict=True)]
    is_shared = any(len(paths) > 1 for paths in found)
    located = []
    for row, paths in enumerate(found):
        if is_shared and (side := own or split_in(splits[row])):
            paths = [path for path in paths if _split_of(finder, path) in (side[0], None)]
        if len(paths) > 1:
            paths = [p for p in paths if any(map(is_filler, finder.folders_of(p)[-1:]))] or paths
        if len(paths) > 1:
            raise table.fault(
                row, f"{cells[row]!r} could be {paths[0]} or {paths[1]}; give its path"
            )
        located += paths or _under(os.path.dirname(table.file or ""), [cells[row]])
    return located


def _split_of(finder: Finder, path: str) -> str | None:
    return next((found[0] for name in finder.folders_of(path) if (found := split_in(name))), None)


def _sample(cells: list[str]) -> list[str]:
    return [cell for cell in cells[:: 1 + len(cells) // _SAMPLE] if cell]


def _has_suffix(cells: list[str]) -> bool:
    return any(cell.lower().endswith(SUFFIXES) for cell in cells)


def _folded(path: str) -> str:
    """As Windows and macOS compare names."""
    return unicodedata.normalize("NFC", path.replace("\\", "/")).casefold()


def _stem(name: str) -> str:
    """A spreadsheet takes the id 007 for the number 7."""
    stem = spelling_key(name.rpartition(".")[0] if name.endswith(SUFFIXES) else name)
    return stem.lstrip("0") or "0" if stem.isdigit() else stem
