"""Group distributionally robust optimisation (Sagawa et al., 2020)."""

from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from clipdebias.probes.base import estimator
from clipdebias.probes.trained.base import AttributeHead
from clipdebias.probes.trained.loop import Plan
from clipdebias.probes.trained.rows import Rows


@estimator
class GroupDRO(AttributeHead):
    """A linear head on group-balanced batches, whose weights drift to the groups that do worst.

    Parameters
    ----------
    step_size : float
        η, the rate of the exponentiated ascent on the group weights.
    adjustment : float
        C, which adds C / √n to the loss of a group of n rows, as small groups overfit.

    Attributes
    ----------
    group_weights_ : (groups,) array
        The last weights, by class and then by attribute.

    Examples
    --------
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> from clipdebias.probes import GroupDRO
    >>> X, y, attribute = shortcut_rows(2000)
    >>> X_rare, y_rare, _ = shortcut_rows(500, agreement=0, seed=1)  # against the shortcut
    >>> head = GroupDRO(epochs=5).fit(X, y, attribute=attribute)
    >>> head.score(X_rare, y_rare) > 0.7
    True
    """

    step_size: float = 0.01
    adjustment: float = 0.0
    weight_decay: float = 0.1

    def _plan(self, rows: Rows) -> Plan:
        head, groups = rows.linear_head(), rows.groups
        y, g = rows.tensor(rows.classes), rows.tensor(groups)
        handicap = rows.tensor(self.adjustment / np.sqrt(np.bincount(groups)))
        log_weights = torch.zeros_like(handicap)

        def epoch() -> Iterator[Tensor]:
            for batch in rows.batches(balance=groups):
                members = F.one_hot(g[batch], len(handicap)).float()
                losses = F.cross_entropy(head(rows.X[batch]), y[batch], reduction="none")
                group_losses = losses @ members / members.sum(dim=0).clamp_min(1)
                log_weights.add_(group_losses.detach() + handicap, alpha=self.step_size)
                yield log_weights.softmax(dim=0) @ group_losses
            self.group_weights_ = log_weights.softmax(dim=0).cpu().numpy()

        return Plan(head, self._sgd(head), epoch)
