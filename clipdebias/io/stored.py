"""Embeddings with their metadata."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from clipdebias.encoding.provenance import Description
from clipdebias.io.cells import Columns, stacked


@dataclass(frozen=True)
class Skipped:
    """A picture that could not be read, and was left out.

    Attributes
    ----------
    row : int
        Its position in the input, from 0.
    path : str
        Its file.
    reason : str
        Why, if that was stored.
    """

    row: int
    path: str
    reason: str


@dataclass(frozen=True, eq=False)
class StoredEmbeddings:
    """Embeddings with what was stored beside them, as `load_embeddings` returns them.

    Attributes
    ----------
    embeddings : ndarray
        (n, d).
    paths : list of str
        Each row's file, or its number if none was stored.
    columns : dict of str to list of str
        `path`, any of `label`, `attribute` and `split`, and the input's other columns, as text.
    encoder : dict or None
        The description of the encoder, or None if another program made them.
    skipped : list of Skipped
        The `row`, `path` and `reason` of each picture that was left out.

    Examples
    --------
    >>> import numpy as np
    >>> from clipdebias import load_embeddings
    >>> np.savez("own.npz", embeddings=np.eye(2), site=["north", "south"])
    >>> load_embeddings("own.npz").columns
    {'path': ['0', '1'], 'site': ['north', 'south']}
    """

    embeddings: np.ndarray
    columns: Columns
    encoder: Description | None
    skipped: list[Skipped] = field(default_factory=list)

    @property
    def paths(self) -> list[str]:
        """Each row's file."""
        return self.columns["path"]


def unnamed(embeddings: np.ndarray) -> StoredEmbeddings:
    """Bare embeddings, whose rows go by their numbers."""
    return StoredEmbeddings(embeddings, {"path": list(map(str, range(len(embeddings))))}, None)


def joined(parts: Sequence[StoredEmbeddings], embeddings: np.ndarray) -> StoredEmbeddings:
    """The parts' metadata, one after another, with the embeddings of them all."""
    skipped: list[Skipped] = []
    start = 0
    for part in parts:
        skipped += [Skipped(start + gap.row, gap.path, gap.reason) for gap in part.skipped]
        start += len(part.paths) + len(part.skipped)
    columns = stacked((len(part.paths), part.columns) for part in parts)
    return StoredEmbeddings(embeddings, columns, parts[0].encoder, skipped)
