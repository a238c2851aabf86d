"""Causal balancing (Wang, Saxon et al., 2023)."""

from collections.abc import Iterator

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from clipdebias._utils.labels import encode_labels
from clipdebias.probes.base import estimator
from clipdebias.probes.trained.covariate import balancing_scores
from clipdebias.probes.trained.matching import BalancedBatchSampler, match_partners
from clipdebias.probes.trained.training import Plan, Rows, TrainedHead


@estimator
class CausalBalancing(TrainedHead):
    """A linear head on batches in which the class is independent of a latent covariate.

    Fit it with `environment=`: two or more, in which the shortcut is differently strong. With
    `attribute=` instead, it matches on that, as an oracle. Split off held-out rows beforehand.

    Parameters
    ----------
    latent_size
        Of the conditional VAE. By default, just under classes times environments, up to 16.
    vae_epochs, n_partners
        See `BalancedBatchSampler` for the second.

    Attributes
    ----------
    partners_ : (n, classes) array
    n_distinct_partners_ : int
        If it is small, a few rows stand for whole groups.
    """

    latent_size: int | None = None
    vae_epochs: int = 20
    n_partners: int = 1
    batch_size: int = 64
    weight_decay: float = 0.1

    def sampler(self, batch_size: int | None = None, seed: int = 0) -> BalancedBatchSampler:
        """Balanced batches of the training rows, for a model of your own."""
        size = batch_size or self.batch_size
        return BalancedBatchSampler(self.partners_, size, self.n_partners, seed)

    def _plan(self, rows: Rows) -> Plan:
        if rows.environment is not None:
            names, environments = encode_labels(rows.environment, "environment", len(rows.X))
            if len(names) < 2:
                raise ValueError("CausalBalancing needs two environments or more, but has one")
            latent = self.latent_size or min(16, rows.class_count * len(names) - 1)
            scores = balancing_scores(rows, environments, latent, self.vae_epochs)
        elif rows.attribute is not None:
            values, environments = rows.values, np.zeros_like(rows.classes)
            scores = np.eye(values.max() + 1)[values]
        else:
            raise ValueError("CausalBalancing needs environment=, or attribute= for its oracle")
        self.partners_ = match_partners(scores, rows.classes, environments, rows.rng)
        others = self.partners_[self.partners_ != np.arange(len(rows.X))[:, None]]
        self.n_distinct_partners_ = len(np.unique(others[others >= 0]))

        head, y = rows.linear_head(), rows.tensor(rows.classes)
        sampler = self.sampler(seed=rows.rng.randint(2**31))

        def epoch() -> Iterator[Tensor]:
            for batch in map(rows.tensor, sampler):
                yield F.cross_entropy(head(rows.X[batch]), y[batch])

        return Plan(head, self._sgd(head), epoch)
