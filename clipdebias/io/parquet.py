"""Parquet files: their columns, Hugging Face's class names, and the pictures inside them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from clipdebias.encoding.sources import Encoded
from clipdebias.io.cells import Columns, as_text, is_kept
from clipdebias.io.names import PATH_COLUMNS, called, folded
from clipdebias.io.packed import Run

_BYTES_COLUMNS = (*PATH_COLUMNS, "jpg", "jpeg", "png", "webp", "bytes", "imagebytes", "content")


def read_columns(file: Path, exact: bool = False) -> tuple[int, Columns]:
    """The number of rows, and every column but the pictures. Class numbers become their names.

    Text loses its stray spaces, unless it must be `exact`.
    """
    with _opened(file) as parquet:
        names = [
            field.name
            for field in parquet.schema_arrow
            if is_kept(field.name, pa.types.is_nested(field.type))
            and not _is_bytes(field.type)
            and not field.name.startswith("__index_level_")
        ]
        table, classes = parquet.read(names, use_threads=False), _class_names(parquet.schema_arrow)
        columns = {}
        for name, column in zip(table.column_names, table.columns, strict=True):
            cells = [c if exact and isinstance(c, str) else as_text(c) for c in column.to_pylist()]
            known = classes.get(name)
            columns[name] = [known.get(cell, cell) for cell in cells] if known else cells
        return parquet.metadata.num_rows, columns


def picture_column(file: Path, named: str | None) -> str | None:
    """The column that holds pictures' bytes, if there is one and no other column is `named`."""
    with _opened(file) as parquet:
        schema = parquet.schema_arrow
    records = [f.name for f in schema if pa.types.is_struct(f.type) and _has(f.type, "bytes")]
    bare = [field.name for field in schema if _is_bytes(field.type)]
    if named is not None:
        return next((name for name in records + bare if folded(name) == folded(named)), None)
    found = records + called(bare, _BYTES_COLUMNS)
    if len(found) > 1:
        raise ValueError(
            f"{file} has pictures in both {found[0]!r} and {found[1]!r}; name one with --path"
        )
    return found[0] if found else None


def list_pictures(file: Path, column: str) -> list[Encoded]:
    """A picture for each row, named as if the file were a folder. None is read yet."""
    with _opened(file) as parquet:
        footer, kind = parquet.metadata, parquet.schema_arrow.field(column).type
        names = [""] * footer.num_rows
        if pa.types.is_struct(kind) and _has(kind, "path"):
            names = parquet.read([f"{column}.path"], use_threads=False).flatten()[0].to_pylist()
    # Without the folders of the machine that packed them.
    names = [(name or "").replace("\\", "/").rpartition("/")[2] for name in names]
    if "" in names or len(set(names)) < len(names):
        names = [f"{name}#{row}" if name else str(row) for row, name in enumerate(names)]
    pictures: list[Encoded] = []
    for group in range(footer.num_row_groups):
        run, start = Run(partial(_pictures, file, footer, column, group)), len(pictures)
        pictures += (
            Encoded(f"{file}/{names[start + index]}", partial(run.read, index))
            for index in range(footer.row_group(group).num_rows)
        )
    return pictures


def _pictures(file: Path, footer: pq.FileMetaData, column: str, group: int) -> Iterator[bytes]:
    with _opened(file, footer) as parquet:
        for batch in parquet.iter_batches(16, [group], [column], use_threads=False):
            for cell in batch[0].to_pylist():
                if not isinstance(cell, dict):
                    yield cell or b""
                elif cell["bytes"] is None and cell.get("path"):  # a link to a file
                    linked = file.parent / cell["path"]
                    yield linked.read_bytes() if linked.is_file() else b""
                else:
                    yield cell["bytes"] or b""


@contextmanager
def _opened(file: Path, footer: pq.FileMetaData | None = None) -> Iterator[pq.ParquetFile]:
    # Through a small buffer, or a whole row group would be read at once, however large.
    with open(file, "rb") as stream:
        try:
            yield pq.ParquetFile(stream, metadata=footer, buffer_size=1 << 20, pre_buffer=False)
        except MemoryError:
            raise
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"cannot read {file}: {error}") from error


def _class_names(schema: pa.Schema) -> dict[str, dict[str, str]]:
    """For each of Hugging Face's `ClassLabel` columns, the name of each number. -1 is no label."""
    about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = about.get("info", {}).get("features", {})
    return {
        column: {"-1": ""} | {str(n): as_text(name) for n, name in enumerate(feature["names"])}
        for column, feature in features.items()
        if isinstance(feature, dict) and "names" in feature
    }


def _is_bytes(kind: pa.DataType) -> bool:
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def _has(kind: pa.StructType, field: str) -> bool:
    return kind.get_field_index(field) >= 0
