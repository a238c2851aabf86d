"""Counterfactual maximum likelihood (Wang et al., 2021), with the attribute as the treatment."""

from collections.abc import Iterator
from itertools import product
from typing import Literal

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn

from clipdebias._utils.labels import encode_labels, group_means
from clipdebias.probes.base import estimator
from clipdebias.probes.debiased.shortcuts import firm_probe
from clipdebias.probes.trained.base import AttributeHead, FeatureHead
from clipdebias.probes.trained.loop import Plan
from clipdebias.probes.trained.rows import Rows
from clipdebias.probes.trained.sinkhorn import wasserstein


class _OnSphere(nn.Module):
    """Features of fixed length, which cannot lower a distance by shrinking."""

    def forward(self, features: Tensor) -> Tensor:
        return 3 * F.normalize(features)


@estimator
class CMLE(AttributeHead, FeatureHead):
    """Trains as if the attribute had been assigned at random within each class.

    Parameters
    ----------
    form : {"explicit", "implicit"}
        `"explicit"` also trains a linear head on each row moved to another attribute value, by
        the difference of its class's group means. `"implicit"` learns features on group-balanced
        batches, with a Wasserstein penalty between each value's rows and the rest of their class.
    strength : float
        The weight of the moved rows, or of the penalty.
    hidden : int
        The width of the implicit form's features.

    Attributes
    ----------
    validity_ : float
        In the explicit form, the share of moved rows that a probe for the attribute believes.

    Examples
    --------
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> from clipdebias.probes import CMLE
    >>> X, y, attribute = shortcut_rows(2000)
    >>> X_rare, y_rare, _ = shortcut_rows(500, agreement=0, seed=1)  # against the shortcut
    >>> head = CMLE(epochs=5).fit(X, y, attribute=attribute)
    >>> head.score(X_rare, y_rare) > 0.7
    True
    """

    form: Literal["explicit", "implicit"] = "explicit"
    strength: float = 1.0
    hidden: int = 32
    weight_decay: float = 0.1

    def _plan(self, rows: Rows) -> Plan:
        if self.form not in ("explicit", "implicit"):
            raise ValueError(f"form must be 'explicit' or 'implicit', not {self.form!r}")
        names, values = encode_labels(rows.attribute, "attribute", len(rows.classes))
        counts = np.zeros((rows.class_count, len(names)), int)
        np.add.at(counts, (rows.classes, values), 1)
        if len(names) < 2 or not counts.all():
            label, value = np.unravel_index(counts.argmin(), counts.shape)
            raise ValueError(
                "CMLE needs two attribute values or more, each with rows in every class, but "
                f"{self.classes_[label]} / {names[value]} has {counts.min()}"
            )
        plan = self._explicit if self.form == "explicit" else self._implicit
        return plan(rows, values, len(names))

    def _explicit(self, rows: Rows, values: np.ndarray, count: int) -> Plan:
        self._refuse_unused("hidden", when="with form='explicit'")
        head, X = rows.linear_head(), rows.X.cpu().numpy()
        means = group_means(X, rows.groups)
        centres = rows.tensor(means.reshape(rows.class_count, count, -1))
        y, own = rows.tensor(rows.classes), rows.tensor(values)

        def moved(batch: Tensor) -> tuple[Tensor, Tensor]:
            steps = rows.tensor(rows.rng.randint(1, count, len(batch)))
            other, label = (own[batch] + steps) % count, y[batch]
            return rows.X[batch] + centres[label, other] - centres[label, own[batch]], other

        judge = firm_probe(X, "groups").fit(X, values, attribute=rows.classes)
        twins, claimed = moved(rows.tensor(np.arange(len(X))))
        self.validity_ = float(judge.score(twins.cpu().numpy(), claimed.cpu().numpy()))

        def epoch() -> Iterator[Tensor]:
            for batch in rows.batches(balance=rows.classes):
                seen = F.cross_entropy(head(rows.X[batch]), y[batch])
                yield seen + self.strength * F.cross_entropy(head(moved(batch)[0]), y[batch])

        return Plan(nn.Sequential(nn.Identity(), head), self._sgd(head), epoch)

    def _implicit(self, rows: Rows, values: np.ndarray, count: int) -> Plan:
        features = nn.Sequential(nn.Linear(rows.X.shape[1], self.hidden), _OnSphere())
        head = nn.Linear(self.hidden, rows.class_count)
        network = nn.Sequential(features, head).to(rows.X.device)
        y, own, groups = rows.tensor(rows.classes), rows.tensor(values), rows.groups
        # With two values, each one's distance from the rest is the same distance.
        cells = list(product(range(rows.class_count), range(1 if count == 2 else count)))

        def epoch() -> Iterator[Tensor]:
            for batch in rows.batches(balance=groups):
                z, label, value = features(rows.X[batch]), y[batch], own[batch]
                distances = (
                    wasserstein(z[(label == c) & (value == v)], z[(label == c) & (value != v)])
                    for c, v in (cells if self.strength else [])
                )
                yield F.cross_entropy(head(z), label) + self.strength * sum(distances) / len(cells)

        return Plan(network, self._sgd(network), epoch)
