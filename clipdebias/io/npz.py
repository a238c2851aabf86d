"""The one-file format for embeddings. docs/formats.md describes it."""

import json
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from clipdebias._utils.outputs import read_arrays
from clipdebias.io.inputs import LABEL_COLUMNS
from clipdebias.io.stored import Skipped, StoredEmbeddings

FORMAT_VERSION = 1


def write_npz(stored: StoredEmbeddings, file: BinaryIO) -> None:
    labels: dict[str, Any] = {n: stored.columns[n] for n in LABEL_COLUMNS if n in stored.columns}
    np.savez(
        file,
        embeddings=stored.embeddings,
        paths=np.array(stored.paths, str),
        skipped_rows=np.array([gap.row for gap in stored.skipped], np.int64),
        skipped_paths=np.array([gap.path for gap in stored.skipped], str),
        encoder=json.dumps(stored.encoder),
        format_version=FORMAT_VERSION,
        **labels,
    )


def read_npz(file: Path) -> StoredEmbeddings:
    """Only `embeddings` must be there, so that users can save their own."""
    arrays = read_arrays(file, FORMAT_VERSION, ["embeddings"])
    embeddings = arrays["embeddings"]
    if embeddings.ndim != 2:
        raise ValueError(f"the embeddings in {file} must be (n, d), not {embeddings.shape}")
    arrays["path"] = arrays.get("paths", np.arange(len(embeddings)))
    columns = {n: arrays[n].astype(str).tolist() for n in ("path", *LABEL_COLUMNS) if n in arrays}
    for name, cells in columns.items():
        if len(cells) != len(embeddings):
            raise ValueError(f"{file} has {len(cells)} {name}s for {len(embeddings)} embeddings")
    gaps = zip(arrays.get("skipped_rows", []), arrays.get("skipped_paths", []), strict=True)
    encoder = json.loads(arrays["encoder"].item()) if "encoder" in arrays else None
    skipped = [Skipped(int(row), str(path), "") for row, path in gaps]
    return StoredEmbeddings(embeddings, columns, encoder, skipped)
