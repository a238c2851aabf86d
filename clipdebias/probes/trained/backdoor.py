"""Backdoor adjustment over the strata of a confounder."""

from typing import Literal

import numpy as np
from scipy.special import log_softmax, logsumexp
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

from clipdebias.probes.base import class_scores, estimator
from clipdebias.probes.trained.base import AttributeHead
from clipdebias.probes.trained.loop import Plan
from clipdebias.probes.trained.rows import Rows


@estimator
class Backdoor(AttributeHead):
    """A linear head g, trained beside the fixed log p(y | stratum), so that it need not learn it.

    This is our form, for single vectors, of the formula that motivates ATE-D. The strata are the
    attribute's values or, if `fit` is given none, k-means clusters.

    Parameters
    ----------
    prior : {"uniform", "adjusted"}
        `"uniform"` predicts with g alone. `"adjusted"` averages softmax(g + log p(y | c)) over
        the strata c, which keeps the classes' frequencies.
    n_components : int
        The dimensions in which the confounder is sought: X's first principal components.

    Attributes
    ----------
    strata_ : (n,) array
        Each training row's stratum, numbered from 0.
    shares_ : (strata,) array
        Each stratum's share of the rows.
    log_priors_ : (strata, classes) array
        log p(y | stratum).

    Examples
    --------
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> from clipdebias.probes import Backdoor
    >>> X, y, attribute = shortcut_rows(2000)
    >>> X_rare, y_rare, _ = shortcut_rows(500, agreement=0, seed=1)  # against the shortcut
    >>> head = Backdoor(epochs=5).fit(X, y, attribute=attribute)
    >>> head.score(X_rare, y_rare) > 0.6
    True
    """

    prior: Literal["uniform", "adjusted"] = "uniform"
    n_clusters: int = 2
    n_components: int = 1
    weight_decay: float = 0.01
    _needs_attribute = False

    def _plan(self, rows: Rows) -> Plan:
        if self.prior not in ("uniform", "adjusted"):
            raise ValueError(f"prior must be 'uniform' or 'adjusted', not {self.prior!r}")
        if rows.attribute is None:
            reduced = PCA(self.n_components, random_state=rows.rng).fit_transform(rows.X.cpu())
            self.strata_ = KMeans(self.n_clusters, random_state=rows.rng).fit_predict(reduced)
        else:
            self._refuse_unused("n_clusters", "n_components", when="with attribute=")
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
