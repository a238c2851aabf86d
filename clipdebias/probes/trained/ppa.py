"""Project, probe, aggregate (Zhu et al., 2025)."""

from __future__ import annotations

from dataclasses import field, replace

import numpy as np
from torch import Tensor, nn

from clipdebias._utils.labels import balancing_weights
from clipdebias.probes.base import estimator
from clipdebias.probes.prompts import Prompts
from clipdebias.probes.trained.base import TrainedHead
from clipdebias.probes.trained.loop import Plan, train
from clipdebias.probes.trained.rows import Rows
from clipdebias.projection import project_out

_BIASED_RATE = 0.1  # of the probe's, as noise in the biased head would pass for a minority


class _Shift(nn.Module):
    def __init__(self, origin: Tensor) -> None:
        super().__init__()
        self.origin = nn.Buffer(origin)

    def forward(self, rows: Tensor) -> Tensor:
        return rows - self.origin


class _SumByClass(nn.Module):
    def forward(self, group_logits: Tensor) -> Tensor:
        return group_logits.unflatten(1, (-1, 2)).sum(dim=2)


@estimator
class PPA(TrainedHead):
    """A linear head over pseudo-groups, whose weights are summed for each class.

    The pseudo-groups are each class's hits and misses under a biased head, which sees the rows
    with the class prompts projected out.

    Parameters
    ----------
    tau : float
        How much of the groups' log frequency is added to the logits in training.
    biased_decay : float
        The biased head's weight decay, since a head that fits every row finds no minority.
    biased_tau : float
        Its own tau, for the classes' frequencies. At the paper's 1, it finds few of a small
        class's exceptions.

    Attributes
    ----------
    errors_ : (n,) array of bool
        The training rows that the biased head got wrong.

    Examples
    --------
    >>> import numpy as np
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> from clipdebias.probes import PPA
    >>> X, y, _ = shortcut_rows(2000)
    >>> X_rare, y_rare, _ = shortcut_rows(500, agreement=0, seed=1)  # against the shortcut
    >>> classes = {0: -np.eye(16)[0], 1: np.eye(16)[0]}
    >>> head = PPA(classes, epochs=5).fit(X, y)
    >>> head.score(X_rare, y_rare) > 0.6
    True
    """

    class_embeddings: Prompts | None = field(default=None, kw_only=False)
    tau: float = 1.0
    biased_decay: float = 1.0
    biased_tau: float = 0.5
    learning_rate: float = 0.1
    weight_decay: float = 1e-4

    def _plan(self, rows: Rows) -> Plan:
        prototypes = self._prototypes(self.class_embeddings)
        if np.linalg.matrix_rank(prototypes) == self.n_features_in_:
            raise ValueError(
                f"class_embeddings span all of X's {self.n_features_in_} feature(s), so nothing "
                "would be left for PPA's biased head"
            )
        blind = replace(rows, X=project_out(rows.X, prototypes))
        biased, head = rows.linear_head(), rows.linear_head(2 * rows.class_count)
        head.bias.requires_grad_(False)  # or it would simply undo the offsets
        optimizer = self._sgd(biased)
        optimizer.param_groups[0]["weight_decay"] = self.biased_decay
        for group in optimizer.param_groups:
            group["lr"] *= _BIASED_RATE
        offsets = self.biased_tau * _log_shares(rows.classes, rows.class_count)
        losses = blind.cross_entropies(biased, offsets=offsets)
        train(Plan(biased, optimizer, losses), min(self.epochs, 10))

        self.errors_ = biased(blind.X).argmax(dim=1).cpu().numpy() != rows.classes
        groups = 2 * rows.classes + self.errors_
        offsets = self.tau * _log_shares(groups, 2 * rows.class_count)
        # With no bias, every boundary passes through the origin. The rows' mean lies inside the
        # largest group, so the origin goes to the mean of the groups.
        origin = rows.tensor(balancing_weights(groups) / len(groups)) @ rows.X
        probe = nn.Sequential(_Shift(origin), head)
        losses = rows.cross_entropies(probe, targets=groups, offsets=offsets)
        return Plan(nn.Sequential(probe, _SumByClass()), self._sgd(head), losses)


def _log_shares(codes: np.ndarray, count: int) -> np.ndarray:
    return np.log(np.bincount(codes, minlength=count).clip(0.5) / len(codes))
