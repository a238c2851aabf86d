"""Telling what kind of input this is, and listing its rows."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike
from PIL import Image

from clipdebias._utils.arrays import as_matrix
from clipdebias.encoding.sources import SUFFIXES, Encoded, Source, list_sources, walk_images
from clipdebias.io.bad_files import require_readable
from clipdebias.io.cells import Columns, as_text, stacked
from clipdebias.io.folder_tables import join_tables
from clipdebias.io.listing import Listing
from clipdebias.io.locating import locate
from clipdebias.io.names import is_box
from clipdebias.io.opening import holds_embeddings, load_embeddings
from clipdebias.io.stored import StoredEmbeddings, unnamed
from clipdebias.io.tables import (
    PARQUET,
    TABLE_SUFFIXES,
    Table,
    is_frame,
    read_whole_table,
    table_of,
)
from clipdebias.io.tars import TAR_SUFFIXES, list_samples, with_json_fields

if TYPE_CHECKING:
    import pandas as pd

type Input = str | os.PathLike[str] | pd.DataFrame | Sequence[Source] | ArrayLike

# As COCO, Pascal VOC and YOLO save them.
_BOX_FILE = re.compile(r"(coco[^/]*|instances_[^/]*)\.json$|\.xml$|/labels/.*\.txt$", re.I)
_OF_INTEREST = (*SUFFIXES, *TAR_SUFFIXES, *TABLE_SUFFIXES, ".json", ".xml", ".txt")


def list_input(
    source: Input,
    path: str | None = None,
    expected: Sequence[str] = (),
    *,
    needs_files: bool = True,
    needs_labels: bool = False,
) -> Listing:
    """List any input. `expected` are the columns that the user named, besides `path`."""
    if _holds(source, (str, os.PathLike, Image.Image)):
        import pandas as pd

        source = pd.DataFrame({"path": pd.Series(iter(source), dtype=object)})  # type: ignore[arg-type]
    if is_frame(source):
        return _of_pil_column(source, path) or _of_table(source, path, expected, needs_files)
    if not isinstance(source, str | os.PathLike):
        return _of_stored(unnamed(as_matrix(source, "the embeddings")), None, path)
    name, file = os.fspath(source), Path(source)
    if not file.exists():
        raise FileNotFoundError(f"there is no file or folder {name}")
    if holds_embeddings(file):
        return _of_stored(load_embeddings(file), file, path)
    if file.is_dir():
        return _of_folder(name, path, expected, needs_files, needs_labels)
    if name.lower().endswith(SUFFIXES):
        return Listing("one picture", [name], [name], Table(file, [0], {}))
    if name.lower().endswith(TAR_SUFFIXES):
        return list_tars([name], file, None)
    if name.lower().endswith(PARQUET) and (packed := _of_parquet([name], file, None, path)):
        return packed
    return _of_table(file, path, expected, needs_files)


def tars_in(folder: str) -> list[str]:
    """The tar files that are a folder's pictures. Loose pictures count for more."""
    files = []
    for file in walk_images(folder, (*SUFFIXES, *TAR_SUFFIXES)):
        if file.lower().endswith(SUFFIXES):
            return []
        files.append(file)
    return files


def list_tars(files: Sequence[str], source: Path, root: str | None) -> Listing:
    """List the samples of WebDataset tar files."""
    parts = {file: list_samples(file) for file in files}
    listing = _of_packs("tar", parts, source, root)
    columns = with_json_fields(listing.table.columns)
    listing.table = table_of(source, listing.table.lines, columns.items(), "sample")
    return listing


def _of_folder(
    folder: str, path: str | None, expected: Sequence[str], needs_files: bool, needs_labels: bool
) -> Listing:
    images: list[str] = []
    others: list[str] = []
    for file in walk_images(folder, _OF_INTEREST):
        (images if file.lower().endswith(SUFFIXES) else others).append(file)

    def ending(suffixes: tuple[str, ...]) -> list[str]:
        return [file for file in others if file.lower().endswith(suffixes)]

    tars, source = ending(TAR_SUFFIXES), Path(folder)
    if tars and not images:
        return list_tars(tars, source, folder)
    packed = _of_parquet(ending(PARQUET), source, folder, path)
    if packed and len(packed.paths) > len(images):
        if images:  # such as a README's
            packed.warnings.append(
                f"{len(images):,} loose picture(s), such as {images[0]}, are left out"
            )
        return packed
    if not images:
        raise ValueError(f"{folder} holds no image files")

    listing = Listing("a folder", images, images, Table(source, range(len(images)), {}), folder)
    if tars or packed:
        kind = "tar" if tars else "Parquet"
        listing.warnings.append(f"{folder} holds images, so its {kind} files are left out")
    if not listing.tree.folder:
        inside = (
            file
            for file in others
            if _BOX_FILE.search(file[len(folder) - 1 :].replace(os.sep, "/"))
        )
        listing.boxes = next(inside, None)
    try:
        missing = join_tables(listing, ending(TABLE_SUFFIXES), path, expected)
    except ValueError as error:
        if needs_labels or path or expected:
            raise
        listing.warnings.append(f"{error}; so no table was used")
        missing = []
    require_readable(missing, skip_bad=not (needs_files and needs_labels))
    if missing:
        listing.warnings.append(f"{len(missing):,} row(s) are left out, such as {missing[0]}")
    return listing


def _of_table(
    source: "Path | pd.DataFrame", path: str | None, expected: Sequence[str], needs_files: bool
) -> Listing:
    table = read_whole_table(source, [path, *expected] if path else expected)
    column, paths, warnings = locate(table, path)
    if needs_files:
        absent = (row for row, file in enumerate(paths) if not os.path.isfile(file))
        require_readable([f"{table.place(row)}: there is no file {paths[row]}" for row in absent])
    table = replace(table, columns={n: cells for n, cells in table.columns.items() if n != column})
    layout = f"a table's {column!r} column"
    return Listing(
        layout, paths, paths, table, is_table=True, boxes=_boxes(table), warnings=warnings
    )


def _holds(cells: Any, kinds: tuple[type, ...]) -> bool:
    """Whether it is a list, or an array or Series of one axis, that starts with one of these."""
    is_list = isinstance(cells, list | tuple) or getattr(cells, "ndim", 0) == 1
    return is_list and isinstance(next(iter(cells), None), kinds)


def _of_pil_column(frame: "pd.DataFrame", path: str | None) -> Listing | None:
    """Pictures in memory have no names, so their rows' numbers stand in."""
    names = [n for n, cells in frame.items() if path in (None, n) and _holds(cells, (Image.Image,))]
    if not names:
        return None
    if names[1:]:
        raise ValueError(f"both {names[0]!r} and {names[1]!r} hold pictures; name one with path=")
    images, rows = list_sources(frame[names[0]]), range(len(frame))
    columns = {
        "original path" if name == "path" else name: list(map(as_text, cells.tolist()))
        for name, cells in frame.items()
        if not _holds(cells, (Image.Image,))
    }
    table = table_of(None, rows, columns.items(), "row")
    return Listing("memory", list(map(str, rows)), images, table, boxes=_boxes(table))


def _of_parquet(
    files: Sequence[str], source: Path, root: str | None, path: str | None
) -> Listing | None:
    if not files:
        return None
    from clipdebias.io import parquet  # pyarrow, which other layouts do without

    parts = {}
    for file in files:
        if column := parquet.picture_column(Path(file), path):
            pictures = parquet.list_pictures(Path(file), column)
            parts[file] = pictures, parquet.read_columns(Path(file))[1]
    return _of_packs("Parquet", parts, source, root) if parts else None


def _of_packs(
    kind: str, parts: dict[str, tuple[list[Encoded], Columns]], source: Path, root: str | None
) -> Listing:
    images = [image for pictures, _ in parts.values() for image in pictures]
    if not images:
        raise ValueError(f"{source} holds no samples")
    columns = stacked((len(pictures), columns) for pictures, columns in parts.values())
    if "path" in columns:  # ours is the picture's place in the file
        columns["original path"] = columns.pop("path")
    table = table_of(source, range(len(images)), columns.items(), "row")
    layout = f"{len(parts):,} {kind} files" if len(parts) > 1 else f"a {kind} file"
    paths, packs = [image.filename for image in images], {f: len(p) for f, (p, _) in parts.items()}
    return Listing(layout, paths, images, table, root, packs=packs, boxes=_boxes(table))


def _of_stored(stored: StoredEmbeddings, file: Path | None, path: str | None) -> Listing:
    if not stored.paths:
        raise ValueError(f"{file or 'the array'} holds no embeddings")
    table = table_of(
        file, range(len(stored.paths)), with_json_fields(stored.columns).items(), "row"
    )
    paths = table.columns.pop(table.require(path or "path"))
    table.columns.pop("path", None)
    layout = "stored embeddings" if file else "an array"
    return Listing(layout, paths, None, table, stored=stored, boxes=_boxes(table))


def _boxes(table: Table) -> str | None:
    return next((f"the column {name!r}" for name in table.columns if is_box(name)), None)
