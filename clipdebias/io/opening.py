"""Opening stored embeddings, in any format."""

import os
from pathlib import Path

from clipdebias.io.npz import read_npy, read_npz
from clipdebias.io.shards import holds_shards, read_shards
from clipdebias.io.stored import StoredEmbeddings

_READERS = {".npz": read_npz, ".npy": read_npy}


def holds_embeddings(source: Path) -> bool:
    """Whether this is for `load_embeddings` to open."""
    return holds_shards(source) if source.is_dir() else source.suffix.lower() in _READERS


def load_embeddings(source: str | os.PathLike[str]) -> StoredEmbeddings:
    """Open stored embeddings, with their paths and columns.

    Parameters
    ----------
    source : path
        An .npz file or a folder of shards, from `embed` or clip-retrieval; or an .npz or .npy
        file of your own. docs/formats.md describes them.

    Returns
    -------
    StoredEmbeddings
        With `embeddings`, `paths`, `columns`, `encoder` and `skipped`, all in memory.

    Examples
    --------
    >>> import numpy as np
    >>> from clipdebias import load_embeddings
    >>> np.savez("vectors.npz", embeddings=np.eye(2, 3), paths=["a.jpg", "b.jpg"])
    >>> stored = load_embeddings("vectors.npz")
    >>> stored.embeddings.shape, stored.paths
    ((2, 3), ['a.jpg', 'b.jpg'])
    """
    source = Path(source)
    if not holds_embeddings(source):
        raise ValueError(
            f"{source} is neither an .npz or .npy file nor a folder with img_emb/ shards"
        )
    return read_shards(source) if source.is_dir() else _READERS[source.suffix.lower()](source)
