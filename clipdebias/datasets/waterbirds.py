"""Waterbirds (Sagawa et al., 2020) in its official layout, and its annotations from CUB."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from clipdebias.io.names import SPLITS
from clipdebias.io.tables import Table, read_table

CLASSES = ("landbird", "waterbird")
BACKGROUNDS = ("land", "water")

Folder = str | os.PathLike[str]


@dataclass(frozen=True)
class Waterbirds:
    """An array entry for each image. Labels are the names above, as published."""

    root: Path
    ids: np.ndarray
    files: np.ndarray  # relative to `root`
    label: np.ndarray
    background: np.ndarray
    split: np.ndarray
    place_files: np.ndarray  # the Places photo behind each bird, relative to Places' root

    @property
    def scene(self) -> np.ndarray:
        """bamboo_forest, broadleaf, lake or ocean."""
        # Places files are letter/category[/kind]/number.jpg, and "forest" is known by its kind.
        categories = (PurePosixPath(name).parts[1:-1] for name in self.place_files)
        return np.array([parts[-1] if parts[0] == "forest" else parts[0] for parts in categories])

    def paths(self, rows: np.ndarray) -> list[Path]:
        return [self.root / name for name in self.files[rows]]

    def mask_paths(self, folder: Folder, rows: np.ndarray) -> list[Path]:
        """The files in CUB's `segmentations` folder."""
        return [Path(folder, name).with_suffix(".png") for name in self.files[rows]]

    def place_paths(self, folder: Folder, rows: np.ndarray) -> list[Path]:
        """The files in Places365's `data_large` folder."""
        return [Path(folder, name) for name in self.place_files[rows]]

    def boxes(self, file: Folder, rows: np.ndarray) -> np.ndarray:
        """(left, top, right, bottom) from CUB's `bounding_boxes.txt`."""
        try:
            by_id = {
                str(int(number)): (left, top, left + width, top + height)
                for number, left, top, width, height in np.loadtxt(file, ndmin=2)
            }
        except ValueError as error:
            raise ValueError(f"{file} must have lines of 'id x y width height': {error}") from error
        if absent := [str(number) for number in self.ids[rows] if number not in by_id]:
            raise ValueError(f"{file} has no box for image {absent[0]}")
        return np.array([by_id[number] for number in self.ids[rows]])


def load_waterbirds(root: Folder) -> Waterbirds:
    """Read the folder that holds `metadata.csv`."""
    columns = "img_id", "img_filename", "y", "split", "place", "place_filename"
    table = read_table(Path(root, "metadata.csv"), columns)
    files, places = (
        np.array([name.replace("\\", "/").lstrip("/") for name in table.columns[column]])
        for column in ("img_filename", "place_filename")
    )
    return Waterbirds(
        Path(root),
        ids=np.array(table.columns["img_id"]),
        files=files,
        label=_named(table, "y", CLASSES),
        background=_named(table, "place", BACKGROUNDS),
        split=_named(table, "split", SPLITS),
        place_files=places,
    )


def _named(table: Table, column: str, names: Sequence[str]) -> np.ndarray:
    by_code = {str(code): name for code, name in enumerate(names)}
    for row, code in enumerate(table.columns[column]):
        if code not in by_code:
            raise table.fault(row, f"{column} is {code!r}, not one of {', '.join(by_code)}")
    return np.array([by_code[code] for code in table.columns[column]])
