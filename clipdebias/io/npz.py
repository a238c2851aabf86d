"""The one-file format for embeddings. docs/formats.md describes it."""

import json
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from clipdebias._utils.outputs import read_arrays
from clipdebias.io.cells import Columns, given_cells
from clipdebias.io.names import LABEL_COLUMNS, plain
from clipdebias.io.stored import Skipped, StoredEmbeddings, unnamed

FORMAT_VERSION = 1
_OWN_ARRAYS = ("label", "attribute", "split")  # the columns that are arrays of their own
_NOT_COLUMNS = ("embeddings", "paths", "skipped_rows", "skipped_paths", "columns")


def write_npz(stored: StoredEmbeddings, file: BinaryIO) -> None:
    """Other columns go in as JSON, as an array of text pads each cell to the longest."""
    others = {n: cells for n, cells in stored.columns.items() if n not in ("path", *_OWN_ARRAYS)}
    arrays: dict[str, Any] = {  # NumPy's hints mistake any other type for `allow_pickle`
        "embeddings": stored.embeddings,
        "paths": np.array(stored.paths, str),
        "skipped_rows": np.array([gap.row for gap in stored.skipped], np.int64),
        "skipped_paths": np.array([gap.path for gap in stored.skipped], str),
        "encoder": json.dumps(stored.encoder),
        "format_version": FORMAT_VERSION,
        "columns": json.dumps(others).encode(),
    }
    arrays |= {n: np.array(stored.columns[n], str) for n in _OWN_ARRAYS if n in stored.columns}
    np.savez(file, **arrays)


def is_own_npz(file: Path) -> bool:
    """Whether `embed` wrote this file."""
    if not zipfile.is_zipfile(file):
        return False
    with zipfile.ZipFile(file) as archive:
        return {"embeddings.npy", "encoder.npy", "format_version.npy"} <= set(archive.namelist())


def read_npz(file: Path) -> StoredEmbeddings:
    """Only `embeddings` must be there, so that users can save their own."""
    arrays = read_arrays(file, FORMAT_VERSION, ["embeddings"])
    embeddings = _checked(arrays["embeddings"], file)
    count, columns = len(embeddings), unnamed(embeddings).columns
    if "paths" in arrays:
        columns["path"] = arrays["paths"].astype(str).ravel().tolist()
    if "columns" in arrays and arrays["columns"].shape == ():
        columns |= json.loads(arrays["columns"].item())
    columns |= _array_columns(arrays, file, count)
    for name, cells in columns.items():
        if len(cells) != count:
            raise ValueError(f"{file} has {len(cells)} {name}s for {count} embeddings")
    gaps = zip(arrays.get("skipped_rows", []), arrays.get("skipped_paths", []), strict=True)
    encoder = json.loads(arrays["encoder"].item()) if "encoder" in arrays else None
    skipped = [Skipped(int(row), str(path), "") for row, path in gaps]
    return StoredEmbeddings(embeddings, columns, encoder, skipped)


def read_npy(file: Path) -> StoredEmbeddings:
    """A bare array, as `numpy.save` writes it."""
    try:
        with open(file, "rb") as stream:
            embeddings = np.lib.format.read_array(stream, allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise ValueError(f"{file} is damaged, or is not a plain array: {error}") from error
    return unnamed(_checked(embeddings, file))


def _array_columns(arrays: dict[str, np.ndarray], file: Path, count: int) -> Columns:
    columns = {}
    for name, array in arrays.items():
        fits = array.shape in ((count,), (count, 1))
        is_label = plain(name) in LABEL_COLUMNS and array.ndim == 2 and len(array) == count
        if name in _OWN_ARRAYS or (name not in _NOT_COLUMNS and (fits or is_label)):
            is_text = fits and array.dtype.kind == "U"
            cells = (
                array.ravel().tolist()
                if is_text
                else given_cells(array, f"{name!r} in {file}", count)
            )
            columns[name] = cells
    return columns


def _checked(embeddings: np.ndarray, file: Path) -> np.ndarray:
    if embeddings.ndim != 2 or embeddings.dtype.kind not in "fiub":
        raise ValueError(
            f"the embeddings in {file} must be (n, d) numbers, not {embeddings.shape} of "
            f"{embeddings.dtype}"
        )
    return embeddings
