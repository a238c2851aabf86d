"""Text-to-image search that ignores a concept."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from clipdebias._utils.arrays import as_matrix, require_finite, require_same_width, to_numpy, unit
from clipdebias._utils.neighbours import nearest
from clipdebias.metrics.finding import Finding
from clipdebias.metrics.plots import paired_bars
from clipdebias.metrics.skew import Shares, max_skew, ndkl
from clipdebias.projection import project_out


class ImageSearch:
    """Exact cosine search over image embeddings, which can ignore a concept.

    Parameters
    ----------
    X : (n, d) array or tensor
        The images' embeddings.

    Attributes
    ----------
    rows : (n, d) array
        Their copy in float32, scaled to length 1.

    Examples
    --------
    >>> import numpy as np
    >>> from clipdebias import ImageSearch
    >>> doctor, cook, male = np.eye(3)
    >>> index = ImageSearch([doctor + male, doctor - male / 2, cook + male])
    >>> query = doctor + male  # a prompt that stands for more than it names
    >>> index.search(query, k=2)
    array([[0, 2]])
    >>> index.search(query, k=2, without=male)
    array([[1, 0]])
    """

    def __init__(self, X: ArrayLike) -> None:
        rows = as_matrix(X, "X")
        require_finite(rows, "X")
        self.rows = np.ascontiguousarray(unit(rows), np.float32)

    def search(
        self, queries: ArrayLike, k: int = 10, *, without: ArrayLike | None = None
    ) -> np.ndarray:
        """The best k rows for each query.

        Parameters
        ----------
        queries : (d,) or (q, d) array or tensor
            Embeddings of prompts, or of images.
        k : int
            How many results each query gets; all the rows, if there are fewer.
        without : (d,) or (m, d) array or tensor, optional
            Directions to ignore. The difference between the mean embeddings of two sets of images
            removes more of a concept than that between two prompts.

        Returns
        -------
        (q, k) array of int
            Row numbers, best first.
        """
        vectors = as_matrix(queries, "queries")
        require_same_width(X=self.rows.shape, queries=vectors.shape)
        require_finite(vectors, "queries")
        if k < 1:
            raise ValueError(f"k must be at least 1, not {k}")
        # Projecting the queries gives the same products as projecting the images too.
        vectors = vectors if without is None else project_out(vectors, without)
        return nearest(vectors, self.rows, min(k, len(self.rows)))[1]

    def compare(
        self,
        queries: ArrayLike,
        k: int = 100,
        *,
        without: ArrayLike,
        attribute: Sequence[str | int] | np.ndarray | pd.Series,
        desired: Shares = None,
        relevant: ArrayLike | None = None,
    ) -> Finding:
        """The skew of the results with and without some directions, beside the loss in relevance.

        Parameters
        ----------
        queries : (d,) or (q, d) array or tensor
            Embeddings of prompts, or of images.
        k : int
            How many results each query gets; all the rows, if there are fewer.
        without : (d,) or (m, d) array or tensor
            The directions to ignore.
        attribute : (n,) labels
            Each image's value of the attribute whose skew is measured.
        desired : mapping, optional
            Each value's fair share. By default, its share of the images.
        relevant : (q, n) array of bool, optional
            Which images answer each query.

        Returns
        -------
        Finding
            The columns `before` and `after`. The rows are `max_skew`, `ndkl`, the results' mean
            `cosine` to the query as it was asked, the share of the first results that are `kept`,
            and with `relevant`, `precision`.
        """
        if len(attribute) != len(self.rows):
            raise ValueError(f"attribute has {len(attribute)} labels for {len(self.rows)} rows")
        asked, before = unit(as_matrix(queries, "queries")), self.search(queries, k)

        def measures(found: np.ndarray) -> dict[str, float]:
            row = {
                "max_skew": max_skew(found, attribute, desired),
                "ndkl": ndkl(found, attribute, desired),
                "cosine": np.mean([self.rows[f] @ q for f, q in zip(found, asked, strict=True)]),
                "kept": np.mean([np.isin(b, f) for b, f in zip(before, found, strict=True)]),
            }
            if relevant is not None:
                row["precision"] = np.take_along_axis(
                    to_numpy(relevant, "relevant"), found, 1
                ).mean()
            return {name: float(value) for name, value in row.items()}

        after = self.search(queries, k, without=without)
        table = pd.DataFrame({"before": measures(before), "after": measures(after)})
        return Finding(table, partial(paired_bars, table, label=f"over the top {before.shape[1]}"))
