"""The training set as a method sees it, and the batches that are drawn from it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor, nn

from clipdebias._utils.labels import balancing_weights, encode_labels, group_codes

ROW_LENGTH = 10.0  # of standardised rows: about a ResNet feature's, so published settings carry
_FEWEST_STEPS = 16  # in an epoch, so that a small set is trained as well as a large one


@dataclass(frozen=True)
class Rows:
    """The training set: standardised, on the device, and with its labels as codes."""

    X: Tensor
    classes: np.ndarray
    attribute: ArrayLike | None
    environment: ArrayLike | None
    rng: np.random.RandomState
    batch_size: int

    @property
    def class_count(self) -> int:
        return int(self.classes.max()) + 1

    @property
    def groups(self) -> np.ndarray:
        return group_codes(self.classes, self.attribute)

    @property
    def values(self) -> np.ndarray:
        return encode_labels(self.attribute, "attribute", len(self.classes))[1]

    def tensor(self, values: ArrayLike) -> Tensor:
        made = torch.as_tensor(values)
        return (made.float() if made.is_floating_point() else made).to(self.X.device)

    def linear_head(self, outputs: int | None = None) -> nn.Linear:
        """A linear layer that starts at zero, as a convex problem needs no random start."""
        head = nn.Linear(self.X.shape[1], outputs or self.class_count, device=self.X.device)
        for values in head.parameters():
            nn.init.zeros_(values)
        return head

    def batches(self, balance: np.ndarray | None = None, most: float = math.inf) -> Tensor:
        """An epoch of about `most` rows at most, as (steps, batch).

        They are shuffled, or drawn equally from the groups in `balance`.
        """
        count = len(self.classes)
        steps = max(_FEWEST_STEPS, math.ceil(min(count, most) / self.batch_size))
        shape = steps, min(count, self.batch_size)
        if balance is None:
            return self.tensor(np.resize(self.rng.permutation(count), shape))
        return self.tensor(self.rng.choice(count, shape, p=balancing_weights(balance) / count))

    def cross_entropies(
        self,
        network: nn.Module,
        *,
        targets: np.ndarray | None = None,
        offsets: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> Callable[[], Iterator[Tensor]]:
        """Epochs of plain training. `offsets` are added to the logits, of all rows or of each."""
        y = self.tensor(self.classes if targets is None else targets)
        shift = self.tensor(np.zeros(1) if offsets is None else offsets).expand(len(y), -1)
        weight = self.tensor(np.ones(len(y)) if weights is None else weights / weights.mean())

        def epoch() -> Iterator[Tensor]:
            for rows in self.batches():
                logits = network(self.X[rows]) + shift[rows]
                yield (weight[rows] * F.cross_entropy(logits, y[rows], reduction="none")).mean()

        return epoch
