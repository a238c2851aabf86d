"""Finding each row's split, where the input gives one."""

from collections.abc import Sequence

from clipdebias.io.cells import Columns, spelling_key
from clipdebias.io.listing import Listing
from clipdebias.io.names import SPLIT_CELLS, SPLIT_COLUMNS, called, plain

_CELLS = SPLIT_CELLS | {"0": "train", "1": "validation", "2": "test"}
# Columns of yes and no: what each means.
_FLAGS = {
    **dict.fromkeys(("isvalid", "isval"), ("validation", "train")),
    **dict.fromkeys(("istrain", "istraining", "istrainingimage"), ("train", "test")),
    "istest": ("test", "train"),
}


def find_split(listing: Listing, others: Columns) -> tuple[str | None, list[str] | None]:
    """The column that gives the splits, if one does, and the splits as they are written."""
    if "split" in others:
        return listing.table.find("split"), others["split"]
    for name in called(others, SPLIT_COLUMNS):
        words = _CELLS if plain(name) == "partition" else SPLIT_CELLS  # set 1 need not be a split
        if (keys := set(map(_key, set(others[name]))) - {""}) and keys <= words.keys():
            return name, others[name]
    for name in called(others, _FLAGS):
        yes, no = _FLAGS[plain(name)]
        meanings = {"true": yes, "1": yes, "false": no, "0": no}
        sides = {cell: meanings.get(spelling_key(cell), cell) for cell in set(others[name])}
        return name, [sides[cell] for cell in others[name]]
    return None, split_in_folders(listing)


def split_in_folders(listing: Listing) -> list[str] | None:
    """The folders' splits. A table's rows were chosen one by one, so there they must be plain."""
    split = listing.tree.split
    is_chosen = listing.is_table or (
        listing.stored is not None and "label" in listing.table.columns
    )
    if split and is_chosen and ("" in split or "train" not in split):
        return None
    return split


def usual_splits(listing: Listing, cells: Sequence[str], spared: set[int]) -> list[str]:
    """Each split's usual name. The `spared` rows may have none."""
    names = {cell: _CELLS.get(_key(cell), "") for cell in set(cells)}
    split = [names[cell] for cell in cells]
    if not all(names.values()):
        for row, side in enumerate(split):
            if not side and row not in spared:
                problem = f"the split is {cells[row]!r}, not train, val or test (0, 1, 2)"
                raise listing.fault(row, problem)
    return split


def _key(cell: str) -> str:
    return spelling_key(cell).removesuffix("set").rstrip(" _-")
