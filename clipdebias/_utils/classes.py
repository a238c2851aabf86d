"""Statistics of rows within their classes."""

import numpy as np
import scipy.sparse


class Classes:
    """Sums and means by class, for many columns at once."""

    def __init__(self, codes: np.ndarray, count: int = 0) -> None:
        self.codes, self.sizes = codes, np.bincount(codes, minlength=count)
        entries = np.ones(len(codes), np.float32), (codes, np.arange(len(codes)))
        self._members = scipy.sparse.csr_array(entries, (len(self.sizes), len(codes)))

    def sums(self, rows: np.ndarray) -> np.ndarray:
        return self._members @ rows

    def means(self, rows: np.ndarray) -> np.ndarray:
        return (self.sums(rows).T / self.sizes.clip(1).astype(np.float32)).T

    def centred(self, rows: np.ndarray) -> np.ndarray:
        return rows - self.means(rows)[self.codes]

    def effect(self, has: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """How the rows that have an attribute differ from the others of their class."""
        contrast = self.centred(has.astype(np.float32))
        return contrast @ rows / (contrast @ contrast + 1e-9)
