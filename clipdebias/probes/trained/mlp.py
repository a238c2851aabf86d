"""A small network on single vectors or image-question pairs: the baseline of ATE-D and TE-D."""

from __future__ import annotations

import numpy as np
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor, nn

from clipdebias._utils.arrays import to_numpy
from clipdebias.probes.base import estimator
from clipdebias.probes.trained.base import FeatureHead
from clipdebias.probes.trained.loop import Plan
from clipdebias.probes.trained.rows import Rows


class Fusion(nn.Module):
    """A linear layer for each part of a row. A pair's two outputs are added and multiplied."""

    def __init__(self, shape: tuple[int, ...], width: int) -> None:
        super().__init__()
        if len(shape) != 1 and shape[:-1] != (2,):
            raise ValueError(f"X must have shape (n, d), or (n, 2, d) for pairs, not (n, *{shape})")
        self.layers = nn.ModuleList(nn.Linear(shape[-1], width) for _ in range(len(shape)))

    def forward(self, rows: Tensor) -> Tensor:
        if rows.ndim == 2:
            return F.gelu(self.layers[0](rows))
        image, question = (layer(rows[:, part]) for part, layer in enumerate(self.layers))
        return F.gelu(image + question + image * question)


def answer_head(width: int, classes: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, classes))


@estimator
class MLPProbe(FeatureHead):
    """Plain training of a small network: the baseline of `ATED` and `TED`.

    X is (n, d), or pairs: an (n, 2, d) array, or a tuple of image and question embeddings, which
    the network fuses.

    Examples
    --------
    >>> import numpy as np
    >>> from clipdebias.probes import MLPProbe
    >>> images, questions = np.random.default_rng(0).normal(size=(2, 500, 4))
    >>> answers = np.where(images[:, 0] * questions[:, 0] > 0, "yes", "no")
    >>> head = MLPProbe(hidden=32, epochs=5).fit((images, questions), answers)
    >>> head.score((images, questions), answers) > 0.85
    True
    """

    hidden: int = 128
    epochs: int = 10
    learning_rate: float = 2e-3
    weight_decay: float = 1e-4
    _takes_any_shape = True

    def _plain(self, X: ArrayLike) -> ArrayLike:
        if isinstance(X, tuple) and len(X) == 2 and np.ndim(to_numpy(X[0], "X")) == 2:
            return np.stack([to_numpy(part, "X") for part in X], axis=1)
        return super()._plain(X)

    def _plan(self, rows: Rows) -> Plan:
        parts = Fusion(rows.X.shape[1:], self.hidden), answer_head(self.hidden, rows.class_count)
        network = nn.Sequential(*parts).to(rows.X.device)
        return Plan(network, self._adam(network), rows.cross_entropies(network))
