"""The tables that lie in a folder of pictures, such as Hugging Face's metadata.csv."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from clipdebias.io.cells import Columns, spelling_key
from clipdebias.io.listing import Listing
from clipdebias.io.locating import Finder, NoPictures, locate
from clipdebias.io.names import LABEL_COLUMNS, called, folded, is_box, split_in
from clipdebias.io.tables import Table, read_whole_table, table_of

_DESCRIBES_ITS_FOLDER = re.compile(r"(.*[-_])?metadata|_classes|_annotations", re.I)
_NEVER_LABELS = re.compile(r"submission|^~\$", re.I)  # Kaggle's guesses, and Excel's lock file
_MOST_TABLES = 50  # more are notes on single pictures


def join_tables(
    listing: Listing, files: Sequence[str], path: str | None, expected: Sequence[str]
) -> list[str]:
    """Give the folder's pictures their tables' columns; name the tables' files that are missing.

    Class folders count for more than a table, unless its name says that it describes the folder
    or the user asks for a column.
    """
    tables = [Path(file) for file in files if not _NEVER_LABELS.search(os.path.basename(file))]
    own = [file for file in tables if _DESCRIBES_ITS_FOLDER.fullmatch(file.stem)]
    is_wanted = bool(path or expected) or not listing.tree.has_classes
    chosen = own or (tables if is_wanted and len(tables) <= _MOST_TABLES else [])
    everywhere, located = Finder(listing.root or "", listing.paths), []
    rows = {os.path.normpath(image): row for row, image in enumerate(listing.paths) if chosen}
    unused: list[str] = []
    for file in chosen:
        try:
            table = read_whole_table(file, [path, *expected] if path else expected)
        except ValueError as error:
            if own and is_wanted:
                raise
            listing.warnings.append(f"{error}, so it was not used")
            continue
        if list(table.columns)[:3] == ["path", "label", "probability"]:  # our own predictions
            continue
        unused.append(file.name)
        try:
            finder = Finder(os.fspath(file.parent)) if len(own) > 1 else everywhere
            column, paths, warnings = locate(table, path and table.find(path), finder)
        except NoPictures:
            continue
        places = [rows.get(os.path.normpath(found)) for found in paths]
        if any(place is not None for place in places):
            del table.columns[column]
            listing.warnings += warnings
            located.append((table, paths, places))
    if not located:
        if tables and not chosen:
            listing.layout += f" (not from {tables[0].name}, which you can give in its place)"
        elif unused:
            listing.layout += f" (not from {unused[0]}, which names none of them)"
        return []

    used = [table for table, _, _ in located]
    _add_splits_from_names(used)
    columns: Columns = {}
    for table, _, places in located:
        _fill(columns, table, places, listing, expected)
    count, listed = len(listing.paths), {place for _, _, places in located for place in places}
    listing.table = table_of(listing.table.file, range(count), columns.items(), "row")
    listing.unlisted = [row for row in range(count) if row not in listed]
    names = list(dict.fromkeys(table.file.name for table in used if table.file))
    listing.layout += f" with {', '.join(names[:3])}{', ...' * (len(names) > 3)}"
    return [
        f"{table.place(row)}: there is no file {paths[row]}"
        for table, paths, places in located
        for row, place in enumerate(places)
        if place is None and not os.path.isfile(paths[row])
    ]


def _add_splits_from_names(tables: Sequence[Table]) -> None:
    """As in train.csv beside test.csv."""
    sides = [split_in(table.file.stem) if table.file else None for table in tables]
    if len({side[0] for side in sides if side}) > 1:
        for table, side in zip(tables, sides, strict=True):
            if side:
                table.columns.setdefault("split", [side[0]] * len(table.lines))


def _fill(
    columns: Columns,
    table: Table,
    places: Sequence[int | None],
    listing: Listing,
    expected: Sequence[str],
) -> None:
    labels = called(table.columns, LABEL_COLUMNS)
    if boxes := [name for name in table.columns if is_box(name)]:
        listing.boxes = f"{boxes[0]!r} in {table}"
    deciding = {"split", *map(folded, [*labels, *expected])}
    for name, cells in table.columns.items():
        known = next((known for known in columns if folded(known) == folded(name)), name)
        merged = columns.setdefault(known, [""] * len(listing.paths))
        for row, (place, cell) in enumerate(zip(places, cells, strict=True)):
            if place is None or not cell:
                continue
            earlier = merged[place] = merged[place] or cell
            if earlier != cell and folded(name) in deciding:
                if spelling_key(earlier) == spelling_key(cell):
                    continue
                kind = "boxes with several labels" if boxes else "several labels"
                raise table.fault(
                    row,
                    f"{listing.paths[place]} has {kind if name != 'split' else 'two splits'}, "
                    f"{earlier!r} and {cell!r}, but a picture can have only one",
                )
