"""Opening stored embeddings, in either format."""

import os
from pathlib import Path

from clipdebias.io.npz import read_npz
from clipdebias.io.shards import holds_shards, read_shards
from clipdebias.io.stored import StoredEmbeddings


def holds_embeddings(source: Path) -> bool:
    return holds_shards(source) if source.is_dir() else source.suffix.lower() == ".npz"


def load_embeddings(source: str | os.PathLike[str]) -> StoredEmbeddings:
    """Open an .npz file or a folder of shards, from `clipdebias embed` or clip-retrieval."""
    source = Path(source)
    if not holds_embeddings(source):
        raise ValueError(f"{source} is neither an .npz file nor a folder with img_emb/ shards")
    return read_shards(source) if source.is_dir() else read_npz(source)
