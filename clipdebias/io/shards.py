"""The sharded format for embeddings, laid out as clip-retrieval's. docs/formats.md describes it."""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from clipdebias._utils.outputs import replacing, require_own_folder, require_readable_version
from clipdebias.encoding.provenance import Description
from clipdebias.io.stored import Skipped, StoredEmbeddings, joined

FORMAT_VERSION = 1
_MANIFEST = "clipdebias.json"
_NOTE = b"clipdebias"  # the key of our entry in a Parquet file's own metadata


def begin(folder: Path, count: int, encoder: Description) -> None:
    """Claim a folder for `count` shards. Until `finish`, readers refuse it."""
    require_own_folder(folder, (folder / _MANIFEST).is_file(), "a folder of embeddings")
    if (folder / _MANIFEST).is_file() and _manifest(folder)["encoder"] != encoder:
        raise ValueError(
            f"{folder} holds embeddings from another encoder or precision; "
            "choose another folder, or delete it"
        )
    manifest = {"format_version": FORMAT_VERSION, "encoder": encoder, "shards": count}
    _write_manifest(folder, manifest | {"complete": False})


def finish(folder: Path) -> None:
    manifest = _manifest(folder)
    for files in _numbered(folder, "img_emb", ".npy"), _numbered(folder, "metadata", ".parquet"):
        for index, file in files.items():
            if index >= manifest["shards"]:  # left by an earlier, larger input
                file.unlink()
    for draft in folder.glob("*/.*.part"):  # left by a run that was killed
        draft.unlink()
    _write_manifest(folder, manifest | {"complete": True})


def write_shard(folder: Path, index: int, shard: StoredEmbeddings, stamp: str) -> None:
    """The metadata goes last, so that it vouches for the vectors."""
    vectors, metadata = _files(folder, index)
    metadata.unlink(missing_ok=True)
    with replacing(vectors) as file:
        np.save(file, shard.embeddings)
    # Parquet's text is UTF-8, which a file's name need not be; the note keeps the true ones.
    columns = {"image_path" if n == "path" else n: cells for n, cells in shard.columns.items()}
    valid = [path.encode(errors="backslashreplace").decode() for path in shard.paths]
    odd_paths = {row: path for row, path in enumerate(shard.paths) if path != valid[row]}
    note = {"stamp": stamp, "skipped": list(map(asdict, shard.skipped)), "odd_paths": odd_paths}
    schema = pa.schema(dict.fromkeys(columns, pa.string()), {_NOTE: json.dumps(note)})
    with replacing(metadata) as file:
        pq.write_table(pa.table(columns | {"image_path": valid}, schema), file)


def summary(folder: Path, index: int) -> dict[str, Any] | None:
    """A finished shard's `stamp`, `skipped` and `rows`; None if it is missing or damaged."""
    vectors, metadata = _files(folder, index)
    try:
        footer = pq.read_metadata(metadata)
        is_whole = len(np.load(vectors, mmap_mode="r")) == footer.num_rows
        return json.loads(footer.metadata[_NOTE]) | {"rows": footer.num_rows} if is_whole else None
    except (OSError, ValueError, EOFError):
        return None


def holds_shards(folder: Path) -> bool:
    return (folder / _MANIFEST).is_file() or bool(_numbered(folder, "img_emb", ".npy"))


def read_shards(folder: Path) -> StoredEmbeddings:
    vectors, tables = (
        _numbered(folder, "img_emb", ".npy"),
        _numbered(folder, "metadata", ".parquet"),
    )
    wanted, encoder = sorted(vectors.keys() | tables.keys()), None
    if (folder / _MANIFEST).is_file():
        manifest = _manifest(folder)
        if not manifest["complete"]:
            raise ValueError(f"{folder} is unfinished; run the same `clipdebias embed` to resume")
        wanted, encoder = list(range(manifest["shards"])), manifest["encoder"]
    if absent := [index for index in wanted if index not in vectors or index not in tables]:
        raise ValueError(f"{folder} lacks the vectors or the metadata of shard {absent[0]}")
    return joined([_read_shard(vectors[index], tables[index], encoder) for index in wanted])


def _read_shard(vectors: Path, metadata: Path, encoder: Description | None) -> StoredEmbeddings:
    try:
        embeddings, table = np.load(vectors, mmap_mode="r"), pq.read_table(metadata)
    except (ValueError, EOFError) as error:
        raise ValueError(f"{vectors} or its metadata is damaged: {error}") from error
    if len(embeddings) != len(table) or "image_path" not in table.column_names:
        raise ValueError(f"{metadata} must have an image_path for each row of {vectors}")
    columns = {
        "path" if name == "image_path" else name: column.cast(pa.string()).fill_null("").to_pylist()
        for name, column in zip(table.column_names, table.columns, strict=True)
        if not pa.types.is_nested(column.type) and not pa.types.is_binary(column.type)
    }
    note = json.loads((table.schema.metadata or {}).get(_NOTE, "{}"))
    for row, path in note.get("odd_paths", {}).items():
        columns["path"][int(row)] = path
    skipped = [Skipped(**gap) for gap in note.get("skipped", [])]
    return StoredEmbeddings(embeddings, columns, encoder, skipped)


def _files(folder: Path, index: int) -> tuple[Path, Path]:
    number = f"{index:05}"
    return folder / f"img_emb/img_emb_{number}.npy", folder / f"metadata/metadata_{number}.parquet"


def _numbered(folder: Path, kind: str, suffix: str) -> dict[int, Path]:
    files = (folder / kind).glob(f"{kind}_*{suffix}")
    return {int(n[0]): file for file in files if (n := re.search(r"\d+$", file.stem))}


def _manifest(folder: Path) -> dict[str, Any]:
    manifest = json.loads((folder / _MANIFEST).read_bytes())
    require_readable_version(folder, manifest["format_version"], FORMAT_VERSION)
    return manifest


def _write_manifest(folder: Path, manifest: dict[str, Any]) -> None:
    with replacing(folder / _MANIFEST) as file:
        file.write(json.dumps(manifest, indent=2).encode())
