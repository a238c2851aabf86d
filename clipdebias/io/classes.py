"""Finding each row's label: in a column, one column a class, its folder or its name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clipdebias.io.cells import Columns, one_spelling, spelling_key
from clipdebias.io.file_names import classes_in_names, known_classes_in_names, name_part, stems
from clipdebias.io.listing import Listing
from clipdebias.io.names import (
    ID_COLUMNS,
    LABEL_COLUMNS,
    LIKELY_LABEL_COLUMNS,
    called,
    folded,
    is_box,
    plain,
)
from clipdebias.io.one_hot import class_of, tick, ticked_classes
from clipdebias.io.several_labels import require_one_label_a_cell

FOLDERS, FILE_NAMES = "folders", "file names"
_NAME_PART = re.compile(r"name([1-9])")
_NEVER_CLASSES = ("attribute", "caption", "text", "key", "json", "unnamed0", *ID_COLUMNS)


class NoLabels(ValueError):
    """Nothing in the input gives labels."""


@dataclass(frozen=True)
class Labels:
    """A label for each row, and where they were found."""

    cells: list[str]
    origin: str
    columns: Sequence[str] = ()  # those that they were read from
    split: list[str] | None = None  # if the same file names give that too


def is_derived(name: str) -> bool:
    """Whether this names a part of the paths, which stands in for a column that is not there."""
    return folded(name) in ("folder", "subfolder") or bool(_NAME_PART.fullmatch(folded(name)))


def named_column(listing: Listing, name: str) -> tuple[str, list[str]]:
    """The column that the user means, and its cells."""
    if is_derived(name) and listing.table.find(name) is None:
        if part := _NAME_PART.fullmatch(name := folded(name)):
            return name, name_part(stems(listing.paths), int(part[1]))
        if cells := getattr(listing.tree, name):
            return name, cells
    found = listing.table.require(name)
    return found, listing.table.columns[found]


def named_labels(listing: Listing, name: str) -> Labels:
    """The labels in a column that the user named."""
    found, cells = named_column(listing, name)
    return _from_column(listing, found, cells, is_named=True)


def find_labels(listing: Listing, others: Columns, split: list[str] | None) -> Labels:
    """The labels. `others` are the columns that have no other part to play."""
    # First, as a class of such a table may be called "Y" or "target".
    has_many = len(others) > 2 and not others.keys() & {"label", "attribute"}
    if has_many and (ticked := _from_ticks(listing, others, is_sure=False)):
        return ticked
    if usual := called(others, LABEL_COLUMNS):
        name = _among_usual(listing, usual, others)
        return _from_column(listing, name, others[name])
    free = {n: c for n, c in others.items() if plain(n) not in _NEVER_CLASSES and not is_box(n)}
    tree = listing.tree
    if ticked := _from_ticks(listing, free, is_sure=not tree.has_classes):
        return ticked
    likely = called(free, LIKELY_LABEL_COLUMNS) or list(free)
    only = [name for name in likely if len(likely) == 1 and _has_classes(free[name])]
    has_folders = tree.has_classes or (tree.folder and not only)
    in_paths = _from_folders(listing) if has_folders else _from_names(listing, split)
    if only and (listing.is_table or not has_folders):
        return _from_only_column(listing, only[0], free[only[0]], in_paths)
    if in_paths:
        return in_paths
    if listing.boxes:
        raise ValueError(
            f"{listing.table} has boxes ({listing.boxes}), and no label for a whole picture; "
            "cut the boxes out into class folders, or give a table of labels"
        )
    if listing.tree.only_class and not free:
        return Labels(listing.tree.only_class, FOLDERS)
    raise NoLabels(_how_to_label(listing, list(free)))


def agree(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether two columns divide the rows that both fill in the same way."""
    pairs = {pair for pair in set(zip(first, second, strict=True)) if all(pair)}
    keys = {(spelling_key(one), spelling_key(other)) for one, other in pairs}
    return len(keys) == len({one for one, _ in keys}) == len({other for _, other in keys})


def restates(name: str, values: np.ndarray, label: np.ndarray, classes: set[str]) -> bool:
    """Whether a column is the label again. One that merely goes with it is a suspect."""
    if (own := spelling_key(class_of(name))) in classes:
        pairs = set(zip(values.tolist(), label.tolist(), strict=True))
        if all(tick(v) == (spelling_key(c) == own) for v, c in pairs if c):
            return True
    if plain(name) in LABEL_COLUMNS:
        return agree(values.tolist(), label.tolist())
    return not all(map(_is_code, classes)) and bool((values == label).all())


def _among_usual(listing: Listing, names: list[str], columns: Columns) -> str:
    """Names are better than numbers. A column called just "label" settles a disagreement."""
    is_numbered = {name: all(map(_is_code, set(columns[name]))) for name in names}
    best = listing.table.find("label") if "label" in names else None
    best = best or min(names, key=is_numbered.__getitem__)
    if rivals := [name for name in names if not agree(columns[best], columns[name])]:
        problem = f"{listing.table} has different classes in {best!r} and {rivals[0]!r}"
        if best != "label":
            raise ValueError(f"{problem}; choose one with --label")
        listing.warnings.append(f"{problem}; 'label' was read, and --label names another")
    return best


def _from_column(listing: Listing, name: str, cells: list[str], is_named: bool = False) -> Labels:
    require_one_label_a_cell(listing, name, cells, is_named)
    return Labels(cells, f"the column {name!r}", [name])


def _from_only_column(
    listing: Listing, name: str, cells: list[str], rival: Labels | None
) -> Labels:
    if rival and not agree(rival.cells, cells):
        problem = f"{listing.table} has no 'label' column, and {name!r} disagrees with the"
        if rival.origin == FOLDERS:
            raise ValueError(f"{problem} folders; choose with --label {name} or --label folder")
        listing.warnings.append(f"{problem} file names; it was read, and --label names another")
    return _from_column(listing, name, cells)


def _from_ticks(listing: Listing, columns: Columns, is_sure: bool) -> Labels | None:
    found = ticked_classes(listing, columns, is_sure)
    return found and Labels(found[0], "one column for each class", found[1])


def _from_names(listing: Listing, split: list[str] | None) -> Labels | None:
    found = classes_in_names(stems(listing.paths), split)
    return found and Labels(found[0], FILE_NAMES, split=found[1])


def _from_folders(listing: Listing) -> Labels:
    tree = listing.tree
    if tree.loose is not None:
        path = listing.paths[tree.loose]
        raise ValueError(f"{path} is not in a class's subfolder, so it has no label")
    cells = list(tree.folder or [])
    # A split with no class folders may have its classes in its file names.
    flat = [row for row, side in enumerate(tree.split or []) if side and not cells[row]]
    names = stems([listing.paths[row] for row in flat])
    if named := known_classes_in_names(names, set(cells) - {""}):
        for row, name in zip(flat, named, strict=True):
            cells[row] = name
    return Labels(cells, FOLDERS)


def _has_classes(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return 1 < len(set(one_spelling(filled).tolist())) <= max(2, len(filled) // 2)


def _is_code(cell: str) -> bool:
    return tick(cell) is not None or spelling_key(cell).lstrip("-").isdigit()


def _how_to_label(listing: Listing, columns: list[str]) -> str:
    start = (
        f"{listing.table if listing.table.file or listing.is_table else 'the array'} has no labels"
    )
    if columns:
        return f"{start}: name their column with --label; it has {', '.join(columns)[:300]}"
    parts = re.split(r"[._-]", name := stems(listing.paths[:1])[0])
    example = (
        f" If they are a part of names like {name}, --label name1 takes {parts[0]!r}, and so on."
    )
    return (
        f"{start}: give them, or a table with a label column, or put each class's images in a "
        f"subfolder.{example * (len(parts) > 1)}"
    )
