"""Causal balancing (Wang, Saxon et al., 2023)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Self

import numpy as np
import torch.nn.functional as F
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from clipdebias._utils.labels import encode_labels
from clipdebias.probes.base import Seed, estimator
from clipdebias.probes.selection import Validation
from clipdebias.probes.trained.base import TrainedHead
from clipdebias.probes.trained.covariate import balancing_scores
from clipdebias.probes.trained.loop import Plan
from clipdebias.probes.trained.matching import BalancedBatchSampler, match_partners
from clipdebias.probes.trained.rows import Rows


@estimator
class CausalBalancing(TrainedHead):
    """A linear head on batches in which the class is independent of a latent covariate.

    Fit it with `environment=`: two or more, in which the shortcut is differently strong. With
    `attribute=` instead, it matches on that, as an oracle. Split off held-out rows beforehand.

    Parameters
    ----------
    n_components : int or None
        The dimensions in which the confounder is sought: the conditional VAE's latent size. None
        is just under classes times environments, up to 16.
    first_epochs : int
        How long the first stage trains: the VAE.
    n_partners : int
        From how many other classes each row in a batch gets a partner.

    Attributes
    ----------
    partners_ : (n, classes) array
        Each training row's match in every class, or -1 where its environment has none.
    n_distinct_partners_ : int
        If it is small, a few rows stand for whole groups.

    Examples
    --------
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> from clipdebias.probes import CausalBalancing
    >>> X, y, attribute = shortcut_rows(2000)
    >>> X_rare, y_rare, _ = shortcut_rows(500, agreement=0, seed=1)  # against the shortcut
    >>> head = CausalBalancing(epochs=3).fit(X, y, attribute=attribute)
    >>> head.score(X_rare, y_rare) > 0.6
    True
    """

    n_components: int | None = None
    first_epochs: int = 20
    n_partners: int = 1
    batch_size: int = 64
    weight_decay: float = 0.1

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        environment: ArrayLike | None = None,
        attribute: ArrayLike | None = None,
        validation: Validation | None = None,
    ) -> Self:
        """Match the rows by `environment` or by `attribute`, and train the head on the matches."""
        if environment is None and attribute is None:
            raise ValueError("CausalBalancing needs environment=, or attribute= for its oracle")
        if environment is not None and attribute is not None:
            raise ValueError("CausalBalancing would ignore attribute= with environment=; give one")
        if attribute is not None:
            self._refuse_unused("n_components", "first_epochs", when="with attribute=")
        return self._fit(X, y, validation, attribute, environment)

    def sampler(
        self, batch_size: int | None = None, random_state: Seed = 0
    ) -> BalancedBatchSampler:
        """Balanced batches of the training rows, for a model of your own.

        Parameters
        ----------
        batch_size : int or None
            Rows before their partners are added. None is the head's.
        """
        check_is_fitted(self)
        size = batch_size or self.batch_size
        return BalancedBatchSampler(self.partners_, size, self.n_partners, random_state)

    def _plan(self, rows: Rows) -> Plan:
        if rows.environment is not None:
            names, environments = encode_labels(rows.environment, "environment", len(rows.X))
            if len(names) < 2:
                raise ValueError("CausalBalancing needs two environments or more, but has one")
            latent = self.n_components or min(16, rows.class_count * len(names) - 1)
            scores = balancing_scores(rows, environments, latent, self.first_epochs)
        else:
            values, environments = rows.values, np.zeros_like(rows.classes)
            scores = np.eye(values.max() + 1)[values]
        self.partners_ = match_partners(scores, rows.classes, environments, rows.rng)
        others = self.partners_[self.partners_ != np.arange(len(rows.X))[:, None]]
        self.n_distinct_partners_ = len(np.unique(others[others >= 0]))

        head, y = rows.linear_head(), rows.tensor(rows.classes)
        sampler = self.sampler(random_state=rows.rng.randint(2**31))

        def epoch() -> Iterator[Tensor]:
            for batch in map(rows.tensor, sampler):
                yield F.cross_entropy(head(rows.X[batch]), y[batch])

        return Plan(head, self._sgd(head), epoch)
