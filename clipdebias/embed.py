"""The `embed` command: a folder or a table in, a file of embeddings out."""

import json
import os
from pathlib import Path

import numpy as np

from clipdebias.datasets.tables import read_table
from clipdebias.encoding.encoder import Encoder
from clipdebias.encoding.sources import SUFFIXES, list_images
from clipdebias.outputs import replacing

FORMAT_VERSION = 1


def input_paths(source: Path) -> list[str]:
    """The images of a folder, of a table with a `path` column, or one image."""
    if source.is_dir():
        return list_images(source)
    if source.suffix.lower() in SUFFIXES:
        return [os.fspath(source)]
    return read_table(source, ["path"]).paths("path")


def embed_to_file(encoder: Encoder, paths: list[str], out: Path, skip_bad: bool) -> dict[int, str]:
    """Write the format that docs/commands.md describes; return why any rows were skipped."""
    if out.suffix.lower() != ".npz":
        raise ValueError(f"the output file must end in .npz, not {out.name!r}")
    with replacing(out) as file:
        missing: dict[int, str] = {}
        if skip_bad:
            result = encoder.try_images(paths)
            embeddings, missing = result.embeddings[result.found], result.missing
        else:
            embeddings = encoder.images(paths)
        names, skipped = np.array(paths), np.array(list(missing), np.int64)
        np.savez(
            file,
            embeddings=embeddings,
            paths=np.delete(names, skipped),
            skipped_rows=skipped,
            skipped_paths=names[skipped],
            encoder=json.dumps(encoder.description()),
            format_version=FORMAT_VERSION,
        )
    return missing
