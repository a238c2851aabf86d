"""Correct-n-Contrast (Zhang et al., 2022)."""

from collections.abc import Iterator

import torch.nn.functional as F
from torch import Tensor, nn

from clipdebias._utils.labels import group_codes
from clipdebias.probes.base import estimator
from clipdebias.probes.debiased.shortcuts import firm_predictions
from clipdebias.probes.trained.base import FeatureHead
from clipdebias.probes.trained.contrast import contrastive_loss
from clipdebias.probes.trained.loop import Plan
from clipdebias.probes.trained.rows import Rows


@estimator
class CnC(FeatureHead):
    """Learns features in which a class stays together, whatever a biased first head said of it.

    The paper trains the encoder; here one hidden layer stands in for it. A batch draws equally
    from each (class, first prediction) pair, and every row of it is an anchor.

    Parameters
    ----------
    contrast : float
        The weight of the contrastive loss, from 0 to 1. The rest is the cross-entropy's.

    Examples
    --------
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> from clipdebias.probes import CnC
    >>> X, y, _ = shortcut_rows(2000)
    >>> X_rare, y_rare, _ = shortcut_rows(500, agreement=0, seed=1)  # against the shortcut
    >>> head = CnC(epochs=3).fit(X, y)
    >>> head.score(X_rare, y_rare) > 0.6
    True
    """

    contrast: float = 0.75
    temperature: float = 0.1
    hidden: int = 128
    epochs: int = 10
    weight_decay: float = 0.1

    def _plan(self, rows: Rows) -> Plan:
        features = nn.Sequential(nn.Linear(rows.X.shape[1], self.hidden), nn.ReLU())
        head = nn.Linear(self.hidden, rows.class_count)
        network = nn.Sequential(features, head).to(rows.X.device)
        first = firm_predictions(rows.X.cpu().numpy(), rows.classes)
        cells = group_codes(rows.classes, first)
        y, guess = rows.tensor(rows.classes), rows.tensor(first)

        def epoch() -> Iterator[Tensor]:
            for batch in rows.batches(balance=cells):
                z = features(rows.X[batch])
                same_class, same_guess = (v[batch, None] == v[batch] for v in (y, guess))
                masks = same_class & ~same_guess, same_guess & ~same_class
                apart = contrastive_loss(z, z, *masks, self.temperature, positives_compete=True)
                wrong = F.cross_entropy(head(z), y[batch])
                yield self.contrast * apart + (1 - self.contrast) * wrong

        return Plan(network, self._sgd(network), epoch)
