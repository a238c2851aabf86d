"""The one training loop, and the head that every torch method builds on."""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.utils import check_random_state
from torch import Tensor, nn

from clipdebias._utils.arrays import require_same_width, total_variance
from clipdebias._utils.blocks import widened
from clipdebias._utils.labels import balancing_weights, encode_labels, group_codes
from clipdebias.probes.base import Head, estimator
from clipdebias.probes.selection import validation_score
from clipdebias.probes.zero_shot import named_prototypes

ROW_LENGTH = 10.0  # of standardised rows: about a ResNet feature's, so published settings carry
_FEWEST_STEPS = 16  # in an epoch, so that a small set is trained as well as a large one


@dataclass(frozen=True)
class Plan:
    """A method, as the loop sees it. Each loss that `epoch` yields is one update."""

    network: nn.Module  # from rows to class logits
    optimizer: torch.optim.Optimizer
    epoch: Callable[[], Iterator[Tensor]]
    clip: float | None = None  # of the gradient's norm


@dataclass(frozen=True)
class Rows:
    """The training set: standardised, on the device, and with its labels as codes."""

    X: Tensor
    classes: np.ndarray
    attribute: Any
    environment: Any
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

    def tensor(self, values: Any) -> Tensor:
        values = torch.as_tensor(values)
        return (values.float() if values.is_floating_point() else values).to(self.X.device)

    def linear_head(self, outputs: int | None = None) -> nn.Linear:
        """A linear layer that starts at zero, as a convex problem needs no random start."""
        head = nn.Linear(self.X.shape[1], outputs or self.class_count, device=self.X.device)
        for values in head.parameters():
            nn.init.zeros_(values)
        return head

    def batches(self, balance: np.ndarray | None = None) -> Tensor:
        """An epoch, as (steps, batch) rows: shuffled, or drawn equally from these groups."""
        count = len(self.classes)
        steps = max(_FEWEST_STEPS, math.ceil(count / self.batch_size))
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


def train(
    plan: Plan, epochs: int, score: Callable[[], Any] | None = None, patience: int | None = None
) -> int:
    """Train with a rate that falls linearly, and return the number of the epoch that is kept.

    With `score`, that is the best epoch, and training stops `patience` epochs after it.
    """
    parameters = [value for group in plan.optimizer.param_groups for value in group["params"]]
    rates = [group["lr"] for group in plan.optimizer.param_groups]
    kept, best, state = epochs, None, None
    for epoch in range(1, epochs + 1):
        for group, rate in zip(plan.optimizer.param_groups, rates, strict=True):
            group["lr"] = rate * (1 - (epoch - 1) / epochs)
        plan.network.train()
        for loss in plan.epoch():
            plan.optimizer.zero_grad()
            loss.backward()
            if plan.clip:
                nn.utils.clip_grad_norm_(parameters, plan.clip)
            plan.optimizer.step()
        plan.network.eval()
        if not all(values.isfinite().all() for values in parameters):
            raise ValueError(f"training diverged in epoch {epoch}; lower learning_rate")
        if score is None:
            continue
        now = score()
        if best is None or now > best:
            kept, best, state = epoch, now, deepcopy(plan.network.state_dict())
        elif patience is not None and epoch - kept >= patience:
            break
    if state is not None:
        plan.network.load_state_dict(state)
    return kept


@estimator
class TrainedHead(Head):
    """A head trained by gradient descent. These settings are common to all of them.

    Parameters
    ----------
    epochs, batch_size, learning_rate, weight_decay
        For rows that are centred, and scaled together to a typical length of 10.
    patience
        With `validation`, how many epochs without a better worst group end the training.
    device
        `"auto"` takes CUDA if there is any.

    Attributes
    ----------
    network_ : torch.nn.Module
    epoch_ : int
        The epoch that was kept.
    """

    epochs: int = 20
    batch_size: int = 128
    learning_rate: float = 0.003
    weight_decay: float = 0.03
    patience: int | None = 10
    device: str = "auto"
    random_state: Any = 0
    _needs_attribute: ClassVar[bool] = False

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        attribute: Any = None,
        validation: tuple | None = None,
        environment: Any = None,
    ) -> Self:
        """`validation`, as (X, y, attribute) or (X, y), picks the epoch by its worst group."""
        if self._needs_attribute and attribute is None:
            raise ValueError(f"{type(self).__name__} needs the attribute: fit(X, y, attribute=...)")
        for name in "epochs", "batch_size", "learning_rate":
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be positive, not {getattr(self, name)!r}")
        X, classes = self._training_rows(X, y)
        rng = check_random_state(self.random_state)
        automatic = "cuda" if torch.cuda.is_available() else "cpu"
        self.device_ = torch.device(automatic if self.device == "auto" else self.device)
        self._learn_scale(widened(X))
        rows = Rows(self._tensor(X), classes, attribute, environment, rng, self.batch_size)
        score = None if validation is None else validation_score(self, validation)

        gpus = [self.device_] if self.device_.type == "cuda" else []
        with torch.random.fork_rng(gpus), torch.enable_grad():
            self._seed(int(rng.randint(2**31)))
            plan = self._plan(rows)
            self.network_ = plan.network
            self.epoch_ = train(plan, self.epochs, score, self.patience)
        return self

    def _plan(self, rows: Rows) -> Plan:
        raise NotImplementedError

    def _seed(self, seed: int) -> None:
        # Not `torch.manual_seed`, which would also reseed the GPUs that are not ours.
        torch.default_generator.manual_seed(seed)
        if self.device_.type == "cuda":
            with torch.cuda.device(self.device_):
                torch.cuda.manual_seed(seed)

    def _learn_scale(self, X: np.ndarray) -> None:
        self.centre_, self.gain_ = X.mean(axis=0), ROW_LENGTH / total_variance(X) ** 0.5

    def _tensor(self, X: np.ndarray) -> Tensor:
        standard = (widened(X) - self.centre_) * self.gain_
        return torch.as_tensor(standard, dtype=torch.float32, device=self.device_)

    def _scores(self, rows: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            logits = self.network_(self._tensor(rows)).cpu().numpy()
        return np.diff(logits, axis=1) if logits.shape[1] == 2 else logits

    def _sgd(self, network: nn.Module) -> torch.optim.SGD:
        weights, biases = self._decayed(network)
        biases["lr"] = ROW_LENGTH * self.learning_rate  # their input is that much shorter
        return torch.optim.SGD([weights, biases], self.learning_rate, momentum=0.9)

    def _adam(self, network: nn.Module) -> torch.optim.Adam:
        return torch.optim.Adam(self._decayed(network), self.learning_rate, fused=True)

    def _decayed(self, network: nn.Module) -> list[dict[str, Any]]:
        """Parameter groups in which weights decay and biases do not."""
        values = [value for value in network.parameters() if value.requires_grad]
        return [
            {"params": [v for v in values if v.ndim > 1], "weight_decay": self.weight_decay},
            {"params": [v for v in values if v.ndim <= 1]},
        ]

    def _prototypes(self, class_embeddings: Any) -> np.ndarray:
        """A unit prompt vector for each of `classes_`."""
        if class_embeddings is None:
            raise ValueError(
                f"{type(self).__name__} needs class_embeddings, a prompt for each class"
            )
        labels, prototypes = named_prototypes(class_embeddings, self.classes_.tolist())
        require_same_width(X=self.centre_.shape, class_embeddings=prototypes.shape)
        return prototypes[[labels.index(label) for label in self.classes_.tolist()]]
