"""Giving each row of a listing its label and its split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from clipdebias.io import classes
from clipdebias.io.cells import Columns, given_cells, one_spelling
from clipdebias.io.folders import side_by_side
from clipdebias.io.given_splits import find_split, usual_splits
from clipdebias.io.listing import Listing
from clipdebias.io.names import split_in
from clipdebias.io.several_labels import require_one_row_a_picture

type Column = str | ArrayLike  # its name, or a value for each row


@dataclass(frozen=True, eq=False)
class Labelling:
    """The labels and splits of all rows."""

    label: np.ndarray | None
    split: np.ndarray | None
    others: Columns  # the columns that gave neither
    origin: str | None = None  # of the labels
    strays: Sequence[int] = ()  # pictures that lie in the dataset's folder, but are no part of it


def label_rows(
    listing: Listing, columns: Columns, label: Column | None, split: Column | None
) -> Labelling:
    """Take the labels and splits that are given, and look among `columns` for the rest."""
    count, found = len(listing.paths), None
    if isinstance(label, str):
        found = classes.named_labels(listing, label)
    elif label is not None:
        found = classes.Labels(given_cells(label, "label", count), "the values given")
    others = {n: cells for n, cells in columns.items() if not found or n not in found.columns}

    column: str | None
    sides: list[str] | None
    if isinstance(split, str):
        column, sides = classes.named_column(listing, split)
    elif split is not None:
        column, sides = "split", given_cells(split, "split", count)
    else:
        column, sides = find_split(listing, others)
    others.pop(column or "", None)

    found = found or classes.find_labels(listing, others, None if column else sides)
    others = {name: cells for name, cells in others.items() if name not in found.columns}
    sides, strays = _strays(listing, found, sides or found.split, is_column=column is not None)
    cells = ["" if row in strays else cell for row, cell in enumerate(found.cells)]
    if not any(cells):
        raise classes.NoLabels(f"{listing.table} has no labels: {found.origin} is empty")
    labels = one_spelling(cells, partial(side_by_side, listing.paths)).astype(str)
    splits = None if sides is None else np.array(usual_splits(listing, sides, strays))
    is_missing = (labels == "") & (True if splits is None else splits == "train")
    if is_missing.any():
        raise listing.fault(int(is_missing.argmax()), "the label is missing")
    require_one_row_a_picture(listing, labels)
    listing.warnings += _doubts(listing, found)
    others = others | {n: c for n, c in _other_level(listing, found).items() if n not in others}
    return Labelling(labels, splits, others, found.origin, sorted(strays))


def _strays(
    listing: Listing, labels: classes.Labels, sides: list[str] | None, is_column: bool
) -> tuple[list[str] | None, set[int]]:
    """The splits, and the pictures that are in a dataset's folder but no part of it."""
    if sides is not None and listing.unlisted and is_column:
        sides, in_folders = list(sides), listing.tree.split
        for row in listing.unlisted:
            sides[row] = sides[row] or (in_folders[row] if in_folders else "")
    strays = {
        row
        for row in listing.unlisted
        if (sides is not None and not sides[row])
        or (not labels.cells[row] and (sides is None or sides[row] == "train"))
    }
    if sides is not None and "" in sides:
        blank = [row for row, side in enumerate(sides) if not side]
        if not is_column:
            strays.update(blank)
        elif listing.stored is not None:  # as `embed` stores strays
            strays.update(row for row in blank if not labels.cells[row])
    if strays:
        sides = [
            "" if r in strays else s for r, s in enumerate(sides or ["train"] * len(labels.cells))
        ]
    return sides, strays


def _other_level(listing: Listing, found: classes.Labels) -> Columns:
    """Where two levels of folders are crossed, the one that is not the label is a suspect."""
    tree = listing.tree
    if found.origin == classes.FOLDERS or found.cells is tree.folder:
        return {"subfolder": tree.subfolder} if tree.subfolder and tree.is_crossed else {}
    if found.cells is tree.subfolder and tree.folder and tree.is_crossed:
        return {"folder": tree.folder}
    return {}


def _doubts(listing: Listing, found: classes.Labels) -> Iterator[str]:
    """Other readings that the input allows."""
    names, tree = sorted(set(found.cells) - {""}), listing.tree
    if listing.boxes:
        yield f"the boxes ({listing.boxes}) are not used, but whole pictures"
    if found.origin == classes.FILE_NAMES and all(map(str.isdigit, names)):
        yield "the number that starts each file's name was taken for its class"
    if found.origin != classes.FOLDERS:
        return
    splits = {name: side[0] for name in names if (side := split_in(name)) and not side[1]}
    if "test" in splits.values() or len(splits) > 1 or (splits and tree.subfolder):
        yield (
            f"the folder {min(splits)} was taken for a class; if it is a split, put every picture "
            "in split folders that stand side by side"
        )
    if tree.subfolder and tree.is_crossed:
        shared = ", ".join(sorted(set(tree.subfolder) - {""})[:3])
        yield (
            f"the class folders share their subfolders ({shared}, ...); if those are the classes, "
            "give --label subfolder"
        )
