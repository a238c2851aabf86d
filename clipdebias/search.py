"""Text-to-image search that ignores a concept."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from clipdebias._utils.arrays import as_matrix, require_finite, require_same_width, to_numpy, unit
from clipdebias._utils.neighbours import nearest
from clipdebias.metrics.finding import Finding
from clipdebias.metrics.plots import paired_bars
from clipdebias.metrics.skew import Shares, max_skew, ndkl
from clipdebias.projection import project_out


class ImageSearch:
    """Exact cosine search over (n, d) image embeddings, through faiss."""

    def __init__(self, X: Any) -> None:
        rows = as_matrix(X, "X")
        require_finite(rows, "X")
        self.rows = np.ascontiguousarray(unit(rows), np.float32)

    def search(self, queries: Any, k: int = 10, *, without: Any = None) -> np.ndarray:
        """The best k rows for each query, best first; all of them if there are fewer.

        `without` is (d,) or (m, d): directions to ignore. The difference between the mean
        embeddings of two sets of images removes more of a concept than that
        between two prompts.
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
        queries: Any,
        k: int = 100,
        *,
        without: Any,
        attribute: Any,
        desired: Shares = None,
        relevant: Any = None,
    ) -> Finding:
        """`max_skew` and `ndkl` of `attribute`, before and after, beside the loss in relevance.

        `cosine` is the results' mean cosine to the query as it was asked, and `kept` the share of
        the first results that remain. With `relevant`, a (queries, n) mask, there is `precision`.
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
