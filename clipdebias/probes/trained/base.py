"""The head that every torch method builds on, and its two variants."""

from __future__ import annotations

from typing import ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from torch import Tensor, nn

from clipdebias._utils.arrays import total_variance
from clipdebias._utils.blocks import row_blocks, widened
from clipdebias.probes.base import Head, Seed, estimator
from clipdebias.probes.docstrings import documented
from clipdebias.probes.prompts import Prompts, prototypes_of
from clipdebias.probes.selection import Validation, validation_score
from clipdebias.probes.trained.loop import Plan, chosen_device, train
from clipdebias.probes.trained.rows import ROW_LENGTH, Rows


@estimator
class TrainedHead(Head):
    """A head trained by gradient descent.

    Parameters
    ----------
    epochs : int
        Passes over the rows, of 16 steps at the least.
    batch_size : int
        Rows in a step.
    learning_rate : float
        The first epoch's, which falls linearly. It is for rows that are centred, and scaled
        together to a typical length of 10, so it does not depend on the encoder.
    weight_decay : float
        Of the weights, and not the biases.
    patience : int or None
        With `validation`, how many epochs without a better worst group end the training.
    device : str
        Where to train and predict. `"auto"` takes CUDA if there is any.

    Attributes
    ----------
    network_ : torch.nn.Module
        From `(X - centre_) * gain_` to class logits.
    centre_, gain_ : array and float
        How rows are standardised.
    device_ : torch.device
        Where the network is.
    epoch_ : int
        The epoch that was kept.
    """

    epochs: int = 20
    batch_size: int = 128
    learning_rate: float = 0.003
    weight_decay: float = 0.03
    patience: int | None = 10
    device: str = "auto"
    random_state: Seed = 0

    def fit(self, X: ArrayLike, y: ArrayLike, *, validation: Validation | None = None) -> Self:
        """Train the head, on class labels alone."""
        return self._fit(X, y, validation)

    def _fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        validation: Validation | None,
        attribute: ArrayLike | None = None,
        environment: ArrayLike | None = None,
    ) -> Self:
        if validation is None and self.patience is not None:
            self._refuse_unused("patience", when="without validation=")
        for name in "epochs", "batch_size", "learning_rate":
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be positive, not {getattr(self, name)!r}")
        X, classes = self._training_rows(X, y)
        rng = check_random_state(self.random_state)
        self.device_, self._row_shape = chosen_device(self.device), X.shape[1:]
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

    def _rows(self, X: ArrayLike, *, fitting: bool = False) -> np.ndarray:
        rows = super()._rows(X, fitting=fitting)
        if not fitting and rows.shape[1:] != self._row_shape:
            raise ValueError(
                f"X has rows of shape {rows.shape[1:]}, but the head expects {self._row_shape}"
            )
        return rows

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

    def _decayed(self, network: nn.Module) -> list[dict[str, object]]:
        """Parameter groups in which weights decay and biases do not."""
        values = [value for value in network.parameters() if value.requires_grad]
        return [
            {"params": [v for v in values if v.ndim > 1], "weight_decay": self.weight_decay},
            {"params": [v for v in values if v.ndim <= 1]},
        ]

    def _prototypes(self, class_embeddings: Prompts | None) -> np.ndarray:
        """A unit prompt vector for each of `classes_`."""
        if class_embeddings is None:
            raise ValueError(
                f"{type(self).__name__} needs class_embeddings, a prompt for each class"
            )
        return prototypes_of(self.classes_.tolist(), class_embeddings, self.n_features_in_)


@estimator
class AttributeHead(TrainedHead):
    """A trained head that is told each row's attribute."""

    _needs_attribute: ClassVar[bool] = True

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        attribute: ArrayLike | None = None,
        validation: Validation | None = None,
    ) -> Self:
        """Train the head, on class and attribute labels."""
        if self._needs_attribute:
            self._require_attribute(attribute)
        return self._fit(X, y, validation, attribute)


@documented
class FeatureHead(TrainedHead):
    """A trained head whose network is a sequence of two parts: features, then a classifier."""

    network_: nn.Sequential

    def features(self, X: ArrayLike) -> np.ndarray:
        """The learnt features. To check that a bias is gone, fit a fresh probe on them."""
        rows = self._rows(X)
        return self._through(self.network_[0], rows)

    def _through(self, module: nn.Module, rows: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            parts = [module(self._tensor(rows[b])) for b in row_blocks(len(rows), rows[0].size)]
        return torch.cat(parts).flatten(1).cpu().numpy()
