"""The one table that every kind of input becomes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from clipdebias.encoding.provenance import Description
from clipdebias.encoding.sources import Source


@dataclass(frozen=True, eq=False, repr=False)
class Rows:
    """A dataset with an entry for each picture, as `load_labelled` returns it.

    It prints as the account of how it was read.

    Attributes
    ----------
    paths : list of str
        Each row's file. A picture inside a Parquet or tar file is named as if that were a folder.
    images : sequence or None
        What to give to an `Encoder`. Packed pictures are read only when they are encoded. None
        where there are only embeddings.
    label : ndarray of str, or None
        The classes, with "" for a held-out row that has none.
    split : ndarray of str, or None
        "train", "validation" or "test".
    columns : dict of str to ndarray
        Every other column, as text in one spelling, with "" for unknown. Columns that only
        restate the label are left out.
    named : list of str
        The keys of `columns` that were given as `attribute`, in order.
    attribute : ndarray of str, or None
        The first of those, or else the column called "attribute".
    embeddings : ndarray or None
        (n, d), if they were given or stored.
    encoder : dict or None
        The description of the encoder that made them, if it is known.
    predictions : dict of str to ndarray, or None
        In an audit of the user's own model, its probability for each class.
    reading : str
        The layout, classes and splits that were found, and anything that was left out.

    Examples
    --------
    >>> import numpy as np
    >>> from clipdebias import load_labelled
    >>> rows = load_labelled(np.eye(3), label=["ant", "bee", "ant"], attribute=[1, 1, None])
    >>> rows.take(rows.label == "ant").attribute.tolist()
    ['1', '']
    """

    paths: list[str]
    images: Sequence[Source] | None
    label: np.ndarray | None
    split: np.ndarray | None
    columns: dict[str, np.ndarray]
    named: list[str]
    embeddings: np.ndarray | None = None
    encoder: Description | None = None
    reading: str = ""
    predictions: dict[str, np.ndarray] | None = None

    def __len__(self) -> int:
        return len(self.paths)

    def __repr__(self) -> str:
        return self.reading

    @property
    def attribute(self) -> np.ndarray | None:
        """The first column that was named as an attribute, unless no row has a value in it."""
        values = self.columns.get(self.named[0] if self.named else "attribute")
        return values.astype(str) if values is not None and (values != "").any() else None

    def take(self, rows: ArrayLike) -> "Rows":
        """Select some of the rows.

        Parameters
        ----------
        rows : array_like
            Row numbers, or a boolean for each row.

        Returns
        -------
        Rows
            Those rows, in the order given. `reading` still describes the whole input.
        """
        chosen = np.asarray(rows)
        numbers = np.arange(len(self))[chosen if chosen.size else slice(0)].tolist()
        return replace(
            self,
            paths=[self.paths[row] for row in numbers],
            images=None if self.images is None else [self.images[row] for row in numbers],
            label=None if self.label is None else self.label[numbers],
            split=None if self.split is None else self.split[numbers],
            columns={name: values[numbers] for name, values in self.columns.items()},
            embeddings=None if self.embeddings is None else self.embeddings[numbers],
            predictions=self.predictions and {c: p[numbers] for c, p in self.predictions.items()},
        )
