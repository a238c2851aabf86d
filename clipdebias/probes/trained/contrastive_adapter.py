"""The contrastive adapter (Zhang and Ré, 2022)."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import field
from itertools import cycle
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.manifold import SpectralEmbedding
from torch import Tensor, nn

from clipdebias._utils.arrays import unit
from clipdebias._utils.labels import group_codes
from clipdebias._utils.neighbours import nearest
from clipdebias.probes.base import estimator
from clipdebias.probes.prompts import Prompts
from clipdebias.probes.trained.base import TrainedHead
from clipdebias.probes.trained.contrast import contrastive_loss
from clipdebias.probes.trained.loop import Plan
from clipdebias.probes.trained.rows import Rows
from clipdebias.projection.zero_shot import zero_shot

_CELL_ROWS = 500  # of each (class, first prediction) pair, in a cross-entropy epoch
_MOST_ANCHORS = 4096  # in a contrastive epoch
_CONTRASTED = 512  # rows that a step's anchors are compared with
_NARROWEST_CLIP = 512
_CLUSTERED = 5000
_NEIGHBOURS = 4096  # of an anchor, among which other classes' rows are its negatives


class _Cosines(nn.Module):
    def __init__(self, prototypes: Tensor) -> None:
        super().__init__()
        self.prototypes = nn.Buffer(prototypes)

    def forward(self, adapted: Tensor) -> Tensor:
        return 100 * F.normalize(adapted) @ self.prototypes.T


@estimator
class ContrastiveAdapter(TrainedHead):
    """A bottleneck that adapts embeddings, which are then classified by cosine to class prompts.

    Epochs alternate. One pulls the rows that a first predictor gets wrong towards the rows of
    their class that it gets right, and away from near rows of other classes. The next is
    cross-entropy, on 500 rows of each (class, first prediction) pair. Anchors share their step's
    sample of rows, where the paper draws one for each. The worst group rises and falls from epoch
    to epoch, so give `validation` if you can.

    Parameters
    ----------
    first : {"clusters", "prompts"}
        The first predictor: k-means on a spectral embedding, from which the paper's UMAP starts,
        or the class prompts.
    contrast : float
        The weight of the contrastive loss.

    Examples
    --------
    >>> import numpy as np
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> from clipdebias.probes import ContrastiveAdapter
    >>> X, y, _ = shortcut_rows(1000)
    >>> X_rare, y_rare, _ = shortcut_rows(500, agreement=0, seed=1)  # against the shortcut
    >>> classes = {0: -np.eye(16)[0], 1: np.eye(16)[0]}
    >>> head = ContrastiveAdapter(classes, epochs=2).fit(X, y)
    >>> head.score(X_rare, y_rare) > 0.5
    True
    """

    class_embeddings: Prompts | None = field(default=None, kw_only=False)
    first: Literal["clusters", "prompts"] = "clusters"
    contrast: float = 1.0
    temperature: float = 0.1
    hidden: int = 128
    epochs: int = 12
    learning_rate: float = 1e-3
    weight_decay: float = 5e-5
    patience: int | None = None

    def _plan(self, rows: Rows) -> Plan:
        prototypes, width = self._prototypes(self.class_embeddings), rows.X.shape[1]
        adapter = nn.Sequential(
            nn.Linear(width, self.hidden),
            nn.BatchNorm1d(self.hidden),
            nn.ReLU(),
            nn.Linear(self.hidden, width),
        )
        network = nn.Sequential(adapter, _Cosines(rows.tensor(prototypes))).to(rows.X.device)
        guess = self._first_guess(rows, prototypes)
        cells, errors = group_codes(rows.classes, guess), np.flatnonzero(guess != rows.classes)
        y, is_right = rows.tensor(rows.classes), rows.tensor(guess == rows.classes)

        def resampled() -> Iterator[Tensor]:
            for batch in rows.batches(balance=cells, most=_CELL_ROWS * (cells.max() + 1)):
                yield F.cross_entropy(network(rows.X[batch]), y[batch])

        def contrasted() -> Iterator[Tensor]:
            chosen = rows.rng.permutation(errors)[: _MOST_ANCHORS if self.contrast else 0]
            for start in range(0, len(chosen), self.batch_size):
                anchors = rows.tensor(chosen[start : start + self.batch_size])
                others = rows.tensor(rows.rng.choice(len(y), _CONTRASTED))
                same = y[anchors, None] == y[others]
                distance = torch.cdist(rows.X[anchors], rows.X[others])
                rank = max(1, round(_CONTRASTED * min(1, _NEIGHBOURS / len(y))))
                near = distance <= distance.kthvalue(rank, keepdim=True).values
                z = adapter(rows.X[torch.cat([anchors, others])]).split([len(anchors), _CONTRASTED])
                masks = same & is_right[others], near & ~same
                loss = contrastive_loss(z[0], z[1], *masks, self.temperature)
                # The authors sum over a step's anchors, so these few steps are long ones. A step
                # turns a narrow output further, and on rows narrower than CLIP's it would collapse.
                yield self.contrast * len(anchors) * min(1, width / _NARROWEST_CLIP) * loss

        turns = cycle([contrasted, resampled] if self.epochs % 2 == 0 else [resampled, contrasted])
        return Plan(network, self._sgd(network), lambda: next(turns)())

    def _first_guess(self, rows: Rows, prototypes: np.ndarray) -> np.ndarray:
        X = rows.X.cpu().numpy()
        if self.first == "prompts":
            return zero_shot(X / self.gain_ + self.centre_, prototypes)
        if self.first != "clusters":
            raise ValueError(f"first must be 'clusters' or 'prompts', not {self.first!r}")
        count = rows.class_count
        clusters = _neighbourhood_clusters(X, count, rows.rng)
        table = np.zeros((count, count))
        np.add.at(table, (clusters, rows.classes), 1)
        return (table / table.sum(axis=0)).argmax(axis=1)[clusters]


def _neighbourhood_clusters(X: np.ndarray, count: int, rng: np.random.RandomState) -> np.ndarray:
    """k-means on a sample's spectral embedding; every row joins its nearest sampled one."""
    reduced = unit(PCA(min(50, *X.shape), random_state=rng).fit_transform(X))
    sample = reduced[rng.permutation(len(X))[:_CLUSTERED]]
    graph = SpectralEmbedding(count - 1, n_neighbors=min(15, len(sample) - 1), random_state=rng)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Graph is not fully connected")  # the clearest case
        clusters = KMeans(count, n_init=3, random_state=rng).fit_predict(
            graph.fit_transform(sample)
        )
    return clusters[nearest(reduced, sample, 1)[1][:, 0]]
