"""The sharded format for embeddings, laid out as clip-retrieval's. docs/formats.md describes it."""

import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from clipdebias._utils.outputs import (
    claiming,
    clear_drafts,
    replacing,
    require_own_folder,
    require_readable_version,
)
from clipdebias.encoding.provenance import Description
from clipdebias.io.parquet import read_columns
from clipdebias.io.stored import Skipped, StoredEmbeddings, joined

FORMAT_VERSION = 1
_MANIFEST = "clipdebias.json"
_NOTE = b"clipdebias"  # the key of our entry in a Parquet file's own metadata


class Manifest(TypedDict):
    """What a folder holds, and whether all of it is there."""

    format_version: int
    encoder: Description
    input: NotRequired[str | None]  # None for a DataFrame
    shards: int
    complete: bool


@dataclass(frozen=True)
class Summary:
    """What a finished shard records of itself."""

    stamp: str
    rows: int
    skipped: list[Skipped]


@contextmanager
def filling(
    folder: Path, count: int, encoder: Description, source: str | None, files: Collection[str]
) -> Iterator[None]:
    """Hold a folder while `count` shards of `source`, which has `files`, are written to it.

    Readers refuse it from the first shard that is written until the end. Before that, a finished
    folder stays as it is.
    """
    require_own_folder(folder, (folder / _MANIFEST).is_file(), "a folder of embeddings")
    manifest = Manifest(
        format_version=FORMAT_VERSION, encoder=encoder, input=source, shards=count, complete=False
    )
    with claiming(folder):
        if written := _numbered(folder, "metadata", ".parquet"):
            _require_same_run(folder, manifest, written[min(written)], files)
        else:
            _write_manifest(folder, manifest)
        yield
        _write_manifest(folder, manifest | {"complete": True})
        for kind, suffix in ("img_emb", ".npy"), ("metadata", ".parquet"):
            clear_drafts(folder / kind)
            for index, file in _numbered(folder, kind, suffix).items():
                if index >= count:  # left by an earlier, larger input
                    file.unlink()


def write_shard(folder: Path, index: int, shard: StoredEmbeddings, stamp: str) -> None:
    """The metadata goes last, so that it vouches for the vectors."""
    if (manifest := _manifest(folder))["complete"]:
        _write_manifest(folder, manifest | {"complete": False})
    vectors, metadata = _files(folder, index)
    metadata.unlink(missing_ok=True)
    with replacing(vectors) as file:
        np.save(file, shard.embeddings)
    # Parquet's text is UTF-8, which a file's name need not be; the note keeps the true ones.
    valid = [path.encode(errors="backslashreplace").decode() for path in shard.paths]
    odd_paths = {row: path for row, path in enumerate(shard.paths) if path != valid[row]}
    columns = {"image_path": valid} | {
        "original image_path" if name == "image_path" else name: cells
        for name, cells in shard.columns.items()
        if name != "path"
    }
    note = {"stamp": stamp, "skipped": list(map(asdict, shard.skipped)), "odd_paths": odd_paths}
    schema = pa.schema(dict.fromkeys(columns, pa.string()), {_NOTE: json.dumps(note)})
    with replacing(metadata) as file:
        pq.write_table(pa.table(columns, schema), file)


def summary(folder: Path, index: int) -> Summary | None:
    """None if the shard is missing or damaged."""
    vectors, metadata = _files(folder, index)
    try:
        footer = pq.read_metadata(metadata)
        if _shape(vectors)[0][0] != footer.num_rows:
            return None
        note = json.loads(footer.metadata[_NOTE])
    except OSError, ValueError, KeyError:
        return None
    return Summary(note["stamp"], footer.num_rows, [Skipped(**gap) for gap in note["skipped"]])


def holds_shards(folder: Path) -> bool:
    """Whether a folder is ours or clip-retrieval's."""
    return (folder / _MANIFEST).is_file() or bool(_numbered(folder, "img_emb", ".npy"))


def read_shards(folder: Path) -> StoredEmbeddings:
    """Nothing stays mapped, as Windows cannot replace or delete a file that is."""
    vectors = _numbered(folder, "img_emb", ".npy")
    tables = _numbered(folder, "metadata", ".parquet")
    wanted, encoder = sorted(vectors.keys() | tables.keys()), None
    if (folder / _MANIFEST).is_file():
        manifest = _manifest(folder)
        if not manifest["complete"]:
            raise ValueError(f"{folder} is unfinished; run the same `clipdebias embed` to resume")
        wanted, encoder = list(range(manifest["shards"])), manifest["encoder"]
    if absent := [index for index in wanted if index not in vectors or index not in tables]:
        raise ValueError(f"{folder} lacks the vectors or the metadata of shard {absent[0]}")

    shapes, kinds = zip(*(_shape(vectors[index]) for index in wanted), strict=True)
    if len(widths := {width for _, width in shapes}) > 1:
        raise ValueError(f"the shards of {folder} differ in their dimensions: {sorted(widths)}")
    embeddings = np.empty((sum(n for n, _ in shapes), widths.pop()), np.result_type(*set(kinds)))
    parts, start = [], 0
    for index, (count, _) in zip(wanted, shapes, strict=True):
        rows = embeddings[start : (start := start + count)]
        rows[:] = np.load(vectors[index])
        parts.append(_with_metadata(rows, tables[index], encoder))
        if len(parts[-1].paths) != count:
            raise ValueError(f"{tables[index]} must have a row for each row of {vectors[index]}")
    return joined(parts, embeddings)


def _require_same_run(folder: Path, wanted: Manifest, shard: Path, files: Collection[str]) -> None:
    held, advice = _manifest(folder), "choose another folder, or delete it"
    if held["encoder"] != wanted["encoder"]:
        raise ValueError(f"{folder} holds embeddings from another encoder or precision; {advice}")
    if held.get("input") is not None:
        is_same = held["input"] == wanted["input"]
    else:  # it has no name, so go by its pictures, which may be inside a file
        paths = map(os.path.abspath, _with_metadata(np.empty(0), shard, None).paths)
        places = {str(place) for path in paths for place in (path, *Path(path).parents)}
        is_same = not places or not places.isdisjoint(map(os.path.abspath, files))
    if not is_same:
        other = held.get("input") or "another input"
        raise FileExistsError(f"{folder} holds the embeddings of {other}; {advice}")


def _with_metadata(rows: np.ndarray, file: Path, encoder: Description | None) -> StoredEmbeddings:
    columns = read_columns(file, exact=True)[1]
    if "image_path" not in columns:
        raise ValueError(f"{file} has no image_path column")
    if "path" in columns:  # whatever else the input called so
        columns["original path"] = columns.pop("path")
    paths = columns.pop("image_path")
    note = json.loads((pq.read_schema(file).metadata or {}).get(_NOTE, "{}"))
    for row, path in note.get("odd_paths", {}).items():
        paths[int(row)] = path
    skipped = [Skipped(**gap) for gap in note.get("skipped", [])]
    return StoredEmbeddings(rows, {"path": paths} | columns, encoder, skipped)


def _shape(vectors: Path) -> tuple[tuple[int, int], np.dtype]:
    """Mapping a file checks its length, and reads none of it. The map is closed on return."""
    try:
        mapped = np.lib.format.open_memmap(vectors, "r")
        count, width = mapped.shape
    except (ValueError, EOFError) as error:
        raise ValueError(f"{vectors} is damaged: {error}") from error
    return (count, width), mapped.dtype


def _files(folder: Path, index: int) -> tuple[Path, Path]:
    number = f"{index:05}"
    return folder / f"img_emb/img_emb_{number}.npy", folder / f"metadata/metadata_{number}.parquet"


def _numbered(folder: Path, kind: str, suffix: str) -> dict[int, Path]:
    files = (folder / kind).glob(f"{kind}_*{suffix}")
    return {int(n[0]): file for file in files if (n := re.search(r"\d+$", file.stem))}


def _manifest(folder: Path) -> Manifest:
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        version = int(manifest["format_version"])
    except (ValueError, TypeError, KeyError) as error:
        raise ValueError(f"{folder / _MANIFEST} is damaged: {error}") from error
    require_readable_version(folder, version, FORMAT_VERSION)
    return manifest


def _write_manifest(folder: Path, manifest: Manifest) -> None:
    with replacing(folder / _MANIFEST) as file:
        file.write(json.dumps(manifest, indent=2).encode())
