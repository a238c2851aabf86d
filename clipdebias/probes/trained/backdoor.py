"""Backdoor adjustment over the strata of a confounder."""

import numpy as np
from scipy.special import log_softmax, logsumexp
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

from clipdebias.probes.base import class_scores, estimator
from clipdebias.probes.trained.training import Plan, Rows, TrainedHead


@estimator
class Backdoor(TrainedHead):
    """A linear head g, trained beside the fixed log p(y | stratum), so that it need not learn it.

    This is our form, for single vectors, of the formula that motivates ATE-D. The strata are the
    attribute's values or, without one, k-means clusters; they are kept in `strata_`.

    Parameters
    ----------
    prior
        `"uniform"` predicts with g alone. `"adjusted"` averages softmax(g + log p(y | c)) over
        the strata c, which keeps the classes' frequencies.
    n_strata, n_components
        The clusters, and the principal components that they are found in.
    """

    prior: str = "uniform"
    n_strata: int = 2
    n_components: int = 1
    weight_decay: float = 0.01

    def _plan(self, rows: Rows) -> Plan:
        if self.prior not in ("uniform", "adjusted"):
            raise ValueError(f"prior must be 'uniform' or 'adjusted', not {self.prior!r}")
        if rows.attribute is None:
            reduced = PCA(self.n_components, random_state=rows.rng).fit_transform(rows.X.cpu())
            self.strata_ = KMeans(self.n_strata, random_state=rows.rng).fit_predict(reduced)
        else:
            self.strata_ = rows.values
        counts = np.ones((self.strata_.max() + 1, rows.class_count))
        np.add.at(counts, (self.strata_, rows.classes), 1)
        self.log_priors_ = np.log(counts / counts.sum(axis=1, keepdims=True))
        self.shares_ = np.bincount(self.strata_) / len(self.strata_)
        head = rows.linear_head()
        losses = rows.cross_entropies(head, offsets=self.log_priors_[self.strata_])
        return Plan(head, self._sgd(head), losses)

    def _scores(self, rows: np.ndarray) -> np.ndarray:
        scores = super()._scores(rows)
        if self.prior == "uniform":
            return scores
        within = log_softmax(class_scores(scores)[:, None] + self.log_priors_, axis=2)
        mixed = logsumexp(within, axis=1, b=self.shares_[:, None])
        return np.diff(mixed, axis=1) if scores.shape[1] == 1 else mixed
