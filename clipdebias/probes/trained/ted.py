"""TE-D (Patil, Maharana and Bansal, 2023)."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor, nn

from clipdebias.probes.base import estimator
from clipdebias.probes.trained.loop import Plan
from clipdebias.probes.trained.mlp import Fusion, MLPProbe, answer_head
from clipdebias.probes.trained.rows import Rows

_DISTORTION = 0.01


def coding_rate(rows: Tensor) -> Tensor:
    """The nats that it takes to encode (n, d) rows to a fixed distortion."""
    count, width = rows.shape
    gram = (rows @ rows.T if count < width else rows.T @ rows).double()
    identity = torch.eye(len(gram), device=rows.device)
    return torch.logdet(identity + width / (count * _DISTORTION) * gram).to(rows.dtype) / 2


class _Deconfounder(nn.Module):
    """From fused features to what is left without their confounder."""

    def __init__(self, width: int) -> None:
        super().__init__()
        code = max(1, width // 4)
        narrowing = nn.Linear(width, width), nn.GELU(), nn.Linear(width, code), nn.LayerNorm(code)
        self.confounder = nn.Sequential(*narrowing, nn.Linear(code, width))
        self.rest = nn.Linear(width, width)
        self.lengths = nn.Parameter(self.rest.weight.detach().norm(dim=1))

    def parts(self, x: Tensor) -> tuple[Tensor, Tensor]:
        confounder = self.confounder(x.detach())
        # Weight normalisation by hand, as torch's own cannot be pickled.
        weight = self.lengths[:, None] * F.normalize(self.rest.weight)
        return confounder, F.linear(x - confounder, weight, self.rest.bias).relu()

    def forward(self, x: Tensor) -> Tensor:
        return self.parts(x)[1]


@estimator
class TED(MLPProbe):
    """`MLPProbe`, less a learnt confounder that is predictive but holds little information.

    Parameters
    ----------
    strength : float
        The weight of the confounder's coding rate: up to this share of its own head's loss.

    Attributes
    ----------
    confounding_ : torch.nn.Sequential
        From standardised rows, through the confounder, to its own head's logits.

    Examples
    --------
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> from clipdebias.probes import TED
    >>> X, y, _ = shortcut_rows(2000)
    >>> X_rare, y_rare, _ = shortcut_rows(500, agreement=0, seed=1)  # against the shortcut
    >>> head = TED(hidden=32, epochs=3).fit(X, y)
    >>> float((head.predict_from_confounder(X_rare) == y_rare).mean()) < 0.5  # the shortcut
    True
    """

    strength: float = 0.25

    def confounder(self, X: ArrayLike) -> np.ndarray:
        """The confounder that is taken from each row's features."""
        rows = self._rows(X)
        return self._through(self.confounding_[:2], rows)

    def predict_from_confounder(self, X: ArrayLike) -> np.ndarray:
        """What the confounder's own head answers."""
        rows = self._rows(X)
        return self.classes_[self._through(self.confounding_, rows).argmax(axis=1)]

    def _plan(self, rows: Rows) -> Plan:
        fuse, split = Fusion(rows.X.shape[1:], self.hidden), _Deconfounder(self.hidden)
        head, biased = (answer_head(self.hidden, rows.class_count) for _ in range(2))
        network = nn.Sequential(nn.Sequential(fuse, split), head)
        split.biased_head = biased  # so that early stopping restores it too
        self.confounding_ = nn.Sequential(fuse, split.confounder, biased)
        y = rows.tensor(rows.classes)

        def epoch() -> Iterator[Tensor]:
            for batch in rows.batches():
                x = fuse(rows.X[batch])
                c, z = split.parts(x)
                own, shortcut = (
                    F.cross_entropy(head(z), y[batch]),
                    F.cross_entropy(biased(c), y[batch]),
                )
                rate = coding_rate(c)
                alpha = (self.strength * shortcut / rate).detach().clamp_max(1)
                contrast = F.softplus(F.cosine_similarity(x, c) - F.cosine_similarity(x, z)).mean()
                yield own + shortcut + alpha * rate + contrast

        return Plan(network.to(rows.X.device), self._adam(network), epoch, clip=5.0)
