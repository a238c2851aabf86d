"""Learning Not to Learn (Kim et al., 2019)."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import field
from itertools import count

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clipdebias._utils.labels import balancing_weights, encode_labels, group_codes, label_array
from clipdebias.probes.base import estimator
from clipdebias.probes.trained.base import AttributeHead, FeatureHead
from clipdebias.probes.trained.loop import Plan
from clipdebias.probes.trained.rows import Rows


@estimator
class LNL(AttributeHead, FeatureHead):
    """Learns features that predict the class and leave an adversary unsure of the attribute.

    Each batch takes two updates. The features learn the class and raise the adversary's entropy.
    Then the adversary learns the attribute, and the features take its gradient reversed. An
    (n, m) attribute is m attributes, each with an adversary.

    Parameters
    ----------
    extractor : torch.nn.Module or None
        From a batch of X, which may have any shape and is not standardised, to features. A copy
        is trained. None is one linear layer of width `hidden`.
    conditional : bool
        Have an adversary for each class, with classes and the values within each balanced, so
        that the class itself is not erased. False is the published form.
    entropy : float
        The weight of the adversary's entropy. The paper's is 0.01.
    reversal : float
        The weight of its reversed gradient. The paper's is 0.1. With both weights at 0, this is
        the baseline.
    adversary_decay : float
        The adversary's weight decay.
    warm_up : int
        Epochs in which the features do not hear from the adversary.

    Examples
    --------
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> from clipdebias.probes import LNL
    >>> X, y, attribute = shortcut_rows(2000)
    >>> X_rare, y_rare, _ = shortcut_rows(500, agreement=0, seed=1)  # against the shortcut
    >>> head = LNL().fit(X, y, attribute=attribute)
    >>> head.score(X_rare, y_rare) > 0.6
    True
    """

    extractor: nn.Module | None = field(default=None, kw_only=False)
    conditional: bool = True
    entropy: float = 1.0
    reversal: float = 30.0
    adversary_decay: float = 1.0
    warm_up: int = 1
    hidden: int = 16
    batch_size: int = 256
    learning_rate: float = 1e-3
    weight_decay: float = 0.05
    _takes_any_shape = True

    def _learn_scale(self, X: np.ndarray) -> None:
        if self.extractor is None:
            super()._learn_scale(X)
        else:
            self.centre_, self.gain_ = np.zeros(1, X.dtype), 1.0

    def _plan(self, rows: Rows) -> Plan:
        if self.extractor is None:
            features = nn.Sequential(nn.Flatten(), nn.Linear(rows.X[0].numel(), self.hidden))
        else:
            self._refuse_unused("hidden", when="with an extractor")
            features = nn.Sequential(deepcopy(self.extractor), nn.Flatten())
        width = features.to(rows.X.device).eval()(rows.X[:2]).shape[1]
        head = nn.Linear(width, rows.class_count)
        network = nn.Sequential(features, head).to(rows.X.device)

        table = label_array(rows.attribute, "attribute")
        columns = table.reshape(len(table), -1).T
        codes = np.column_stack([encode_labels(c, "attribute", len(rows.X))[1] for c in columns])
        sides = rows.classes if self.conditional else np.zeros_like(rows.classes)
        shape = int(sides.max()) + 1, int(codes.max()) + 1, codes.shape[1]
        adversary = nn.Linear(width, int(np.prod(shape)), device=rows.X.device)
        y, bias, side = map(rows.tensor, (rows.classes, codes, sides))
        class_weights = rows.tensor(balancing_weights(sides))
        # Drawn evenly, not weighted, or the few rows against the shortcut would make it erratic.
        evenly = group_codes(sides, codes) if self.conditional else None

        def guesses(z: Tensor, batch: Tensor, frozen: bool = False) -> Tensor:
            """Log probabilities, as (batch, values, attributes)."""
            weights = (w.detach() if frozen else w for w in (adversary.weight, adversary.bias))
            logits = F.linear(z, *weights).unflatten(1, shape)
            return logits[torch.arange(len(z)), side[batch]].log_softmax(dim=1)

        epochs_done = count()

        def epoch() -> Iterator[Tensor]:
            listening = next(epochs_done) >= self.warm_up
            for batch, its_batch in zip(rows.batches(), rows.batches(evenly), strict=True):
                z = features(rows.X[batch])
                losses = class_weights[batch] * F.cross_entropy(head(z), y[batch], reduction="none")
                log_q = guesses(z, batch, frozen=True)
                certainty = (log_q.exp() * log_q).sum(dim=1).mean()
                yield losses.mean() + listening * self.entropy * certainty

                z = features(rows.X[its_batch])
                if listening and self.reversal and z.requires_grad:
                    z.register_hook(lambda gradient: -self.reversal * gradient)
                else:
                    z = z.detach()
                yield F.nll_loss(guesses(z, its_batch), bias[its_batch])

        optimizer = self._adam(network)
        # An adversary that lags behind the features sends them round in circles. This one is
        # quick, has no momentum, and forgets.
        settings = {"lr": 10 * self.learning_rate, "betas": (0.0, 0.99)}
        optimizer.add_param_group(
            {"params": adversary.parameters(), "weight_decay": self.adversary_decay, **settings}
        )
        return Plan(network, optimizer, epoch)
