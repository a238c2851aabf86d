"""Finding each row's label: in a column, one column a class, its folder or its name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clipdebias.io.cells import Columns, one_spelling, spelling_key
from clipdebias.io.file_names import classes_in_names, known_classes_in_names, name_part, stems
from clipdebias.io.listing import Listing
from clipdebias.io.names import ID_COLUMNS, LABEL_COLUMNS, called, folded, is_box, plain

_NAME_PART = re.compile(r"name([1-9])")
_TICKS = {"1": True, "true": True, "0": False, "false": False, "": False}
_NEVER_CLASSES = ("attribute", "caption", "text", "key", "json", "unnamed0", *ID_COLUMNS)
_DUMMY_PREFIX = re.compile(r"^(label|class|category|target)_", re.I)  # as `get_dummies` writes
_FEW_CLASHES = 0.02  # of pictures; so few with two labels are slips, which the audit reports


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
    if usual := called(others, LABEL_COLUMNS):
        name = _among_usual(listing, usual, others)
        return _from_column(listing, name, others[name])
    free = {n: c for n, c in others.items() if plain(n) not in _NEVER_CLASSES and not is_box(n)}
    in_folders = listing.tree.folder is not None
    if ticked := _one_column_a_class(listing, free, is_sure=not in_folders):
        return ticked
    only = [name for name, cells in free.items() if len(free) == 1 and _has_classes(cells)]
    if in_folders:
        found = _from_folders(listing)
        if only and listing.is_table:
            if not agree(found.cells, free[only[0]]):
                raise ValueError(
                    f"{listing.table} has no 'label' column, and {only[0]!r} disagrees with the "
                    f"pictures' folders; choose with --label {only[0]} or --label folder"
                )
            return _from_column(listing, only[0], free[only[0]])
        return found
    if only:
        return _from_column(listing, only[0], free[only[0]])
    if in_names := classes_in_names(stems(listing.paths), split):
        if all(name.isdigit() for name in set(in_names[0]) - {""}):
            listing.warnings.append(
                "the number that starts each file's name was taken for its class"
            )
        return Labels(in_names[0], "file names", split=in_names[1])
    if listing.boxes:
        raise ValueError(
            f"{listing.table} has boxes ({listing.boxes}), and no label for a whole picture; "
            "cut the boxes out into class folders, or give a table of labels"
        )
    if listing.tree.only_class and not free:
        return Labels(listing.tree.only_class, "folders")
    raise NoLabels(_how_to_label(listing, list(free)))


def agree(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether two columns divide the rows that both fill in the same way."""
    pairs = {pair for pair in set(zip(first, second, strict=True)) if all(pair)}
    keys = {(spelling_key(one), spelling_key(other)) for one, other in pairs}
    return len(keys) == len({one for one, _ in keys}) == len({other for _, other in keys})


def restates(name: str, values: np.ndarray, label: np.ndarray, classes: set[str]) -> bool:
    """Whether a column is the label again. One that merely goes with it is a suspect."""
    if (own := spelling_key(_DUMMY_PREFIX.sub("", name))) in classes:
        pairs = set(zip(values.tolist(), label.tolist(), strict=True))
        if all(_TICKS.get(v.lower()) == (spelling_key(c) == own) for v, c in pairs if c):
            return True
    if plain(name) in LABEL_COLUMNS:
        return agree(values.tolist(), label.tolist())
    return not all(map(_is_code, classes)) and bool((values == label).all())


def require_one_label_each(listing: Listing, label: np.ndarray) -> None:
    """Refuse a table that has a row for each of a picture's labels or boxes."""
    if not listing.is_table or len(set(listing.paths)) == len(label):
        return
    names, first = label.tolist(), dict[str, int]()
    clashes = [r for r, p in enumerate(listing.paths) if names[first.setdefault(p, r)] != names[r]]
    if listing.boxes and not clashes:
        row = next(row for row, path in enumerate(listing.paths) if first[path] != row)
        raise listing.fault(row, f"{listing.paths[row]} has several boxes; give it one row")
    if clashes:
        row, kind = clashes[0], "boxes with several labels" if listing.boxes else "several labels"
        both = f"{names[first[listing.paths[row]]]!r} and {names[row]!r}"
        error = listing.fault(
            row, f"{listing.paths[row]} has {kind}, {both}, but can have only one"
        )
        if listing.boxes or len(clashes) > _FEW_CLASHES * len(first):
            raise error
        listing.warnings.append(str(error))


def _among_usual(listing: Listing, names: list[str], columns: Columns) -> str:
    """Names are better than numbers. A column called just "label" settles a disagreement."""
    is_numbered = {name: all(map(_is_code, set(columns[name]))) for name in names}
    best = (
        listing.table.find("label") if "label" in names else min(names, key=is_numbered.__getitem__)
    )
    assert best is not None
    if rivals := [name for name in names if not agree(columns[best], columns[name])]:
        problem = f"{listing.table} has different classes in {best!r} and {rivals[0]!r}"
        if best != "label":
            raise ValueError(f"{problem}; choose one with --label")
        listing.warnings.append(f"{problem}; 'label' was read, and --label names another")
    return best


def _from_column(listing: Listing, name: str, cells: list[str], is_named: bool = False) -> Labels:
    distinct = dict.fromkeys(cells)
    for cell in distinct:
        parts = [part.strip() for part in re.split("[|;]", cell)]
        is_several = (
            (cell[:1] in "[{" and cell[-1:] in "]}" and "," in cell)
            or (len(parts) > 1 and any(part and part in distinct for part in parts))
            or _joins(cell, r"\s*,\s*", distinct)
            or (not is_named and _joins(cell, r"\s+", distinct))
        )
        if is_several:
            advice = (
                "" if is_named or set(cell) & set(",|;") else f"; if it is one, give --label {name}"
            )
            raise listing.fault(
                cells.index(cell),
                f"{cell[:80]!r} is several labels, but a picture can have only one{advice}",
            )
    return Labels(cells, f"the column {name!r}", [name])


def _joins(cell: str, separator: str, distinct: dict[str, None]) -> bool:
    """Whether a cell is several others. The number 1,0 is not."""
    parts = re.split(separator, cell)
    return (
        len(parts) > 1
        and all(p and p in distinct for p in parts)
        and spelling_key(cell) not in distinct.keys() - {cell}
    )


def _one_column_a_class(listing: Listing, columns: Columns, is_sure: bool) -> Labels | None:
    ticks = {}
    for name, cells in columns.items():
        meanings = {}
        for cell in set(cells):
            meanings[cell] = _TICKS.get(spelling_key(cell))
            if meanings[cell] is None:
                break
        else:
            ticks[name] = np.array([meanings[cell] for cell in cells], bool)
    dummies = {name: column for name, column in ticks.items() if _DUMMY_PREFIX.match(name)}
    ticks = dummies if len(dummies) > 1 else ticks
    if len(ticks) < 2:
        return None
    matrix = np.column_stack(list(ticks.values()))
    names, counts = np.array([_DUMMY_PREFIX.sub("", name) for name in ticks]), matrix.sum(axis=1)
    if not is_sure and (counts != 1).any():  # they are attributes of pictures in class folders
        return None
    if counts.max() > 1:
        row = int(np.argmax(counts > 1))
        raise listing.fault(
            row,
            f"it has several labels ({', '.join(names[matrix[row]][:4])}), but a picture can have "
            "only one; to tell one column's 0 from its 1, name it with --label",
        )
    cells = np.where(counts, names[matrix.argmax(axis=1)], "").tolist()
    return Labels(cells, "one column for each class", list(ticks))


def _from_folders(listing: Listing) -> Labels:
    tree = listing.tree
    if tree.loose is not None:
        path = listing.paths[tree.loose]
        raise ValueError(f"{path} is not in a class's subfolder, so it has no label")
    cells = list(tree.folder or [])
    # A split with no class folders may have its classes in its file names.
    flat = [row for row, side in enumerate(tree.split or []) if side and not cells[row]]
    names = stems([listing.paths[row] for row in flat])
    for row, name in zip(
        flat, known_classes_in_names(names, set(cells) - {""}) or [], strict=False
    ):
        cells[row] = name
    return Labels(cells, "folders")


def _has_classes(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return 1 < len(set(one_spelling(filled).tolist())) <= max(2, len(filled) // 2)


def _is_code(cell: str) -> bool:
    return spelling_key(cell) in _TICKS or spelling_key(cell).lstrip("-").isdigit()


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
