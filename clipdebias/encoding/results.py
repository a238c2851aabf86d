"""What the encoder returns when one array is not enough."""

from dataclasses import dataclass

import numpy as np

from clipdebias._utils.arrays import unit
from clipdebias.projection import project_out


@dataclass(frozen=True, eq=False)
class PartialEmbeddings:
    """What `Encoder.try_images` could read."""

    embeddings: np.ndarray
    """(n, d), a row for every image given, so that labels still line up. Missing rows are NaN."""
    missing: dict[int, str]
    """The reason for each missing row, by row number."""

    @property
    def found(self) -> np.ndarray:
        """A boolean mask of the rows that were read."""
        return ~np.isnan(self.embeddings[:, 0])


@dataclass(frozen=True, eq=False)
class Parts:
    """What `Encoder.separate` returns. The embeddings are (n, d) unit rows."""

    whole: np.ndarray
    foreground: np.ndarray
    background: np.ndarray
    masks: np.ndarray
    """(n, rows, columns), from 0 to 1 on the subject, over the crop that the model sees."""

    @property
    def debiased(self) -> np.ndarray:
        """For `zero_shot`: the foreground, plus the whole with its background projected out.

        Each of the two alone leans towards some class prompts, and they lean differently.
        """
        clean = project_out(self.whole, self.background[:, None], normalize=True)
        return unit(clean + self.foreground)
