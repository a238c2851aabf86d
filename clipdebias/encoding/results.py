"""What the encoder returns when one array is not enough."""

from dataclasses import dataclass

import numpy as np

from clipdebias._utils.arrays import unit
from clipdebias.projection import project_out


@dataclass(frozen=True, eq=False)
class PartialEmbeddings:
    """What `Encoder.try_images` could read.

    Attributes
    ----------
    embeddings : ndarray of shape (n, d)
        A row for every image given, so that labels still line up. Missing rows are NaN.
    missing : dict of int to str
        The reason for each missing row, by row number.
    found : ndarray of shape (n,)
        True for the rows that were read.

    Examples
    --------
    >>> from clipdebias import Encoder
    >>> result = Encoder().try_images(["absent.jpg"])
    >>> result.found.tolist(), result.embeddings[result.found].shape
    ([False], (0, 512))
    """

    embeddings: np.ndarray
    missing: dict[int, str]

    @property
    def found(self) -> np.ndarray:
        """A boolean mask of the rows that were read."""
        return ~np.isnan(self.embeddings[:, 0])


@dataclass(frozen=True, eq=False)
class Parts:
    """Each image's embedding, with those of its subject and background, from `Encoder.separate`.

    Attributes
    ----------
    whole : ndarray of shape (n, d)
        What `Encoder.images` gives. Like the other embeddings, these are unit rows.
    foreground : ndarray of shape (n, d)
        The subject alone.
    background : ndarray of shape (n, d)
        The rest of the image.
    masks : ndarray of shape (n, rows, columns)
        From 0 to 1 on the subject, over the picture that `Encoder.crops` gives.
    debiased : ndarray of shape (n, d)
        The embeddings to give to `zero_shot`.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_images
    >>> from clipdebias import Encoder
    >>> parts = Encoder().separate(load_sample_images().filenames, subject="flower")
    >>> parts.debiased.shape, parts.masks.shape
    ((2, 512), (2, 7, 7))
    """

    whole: np.ndarray
    foreground: np.ndarray
    background: np.ndarray
    masks: np.ndarray

    @property
    def debiased(self) -> np.ndarray:
        """For `zero_shot`: the foreground, plus the whole with its background projected out.

        Each of the two alone leans towards some class prompts, and they lean differently.
        """
        clean = project_out(self.whole, self.background[:, None], normalize=True)
        return unit(clean + self.foreground)
