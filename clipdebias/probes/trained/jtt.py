"""Just Train Twice (Liu et al., 2021)."""

import numpy as np

from clipdebias.probes.base import estimator
from clipdebias.probes.trained.base import TrainedHead
from clipdebias.probes.trained.loop import Plan, train
from clipdebias.probes.trained.rows import Rows


@estimator
class JTT(TrainedHead):
    """A linear head that gives more weight to the training errors of a briefly trained one.

    Parameters
    ----------
    first_epochs : int
        T, how long the first stage trains: the head whose errors are taken.
    upweight : float or None
        λ, how many more copies of each error the second head sees. If None, enough for the
        errors to weigh as much as all other rows.

    Attributes
    ----------
    errors_ : (n,) array of bool
        The training rows that the first head got wrong.

    Examples
    --------
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> from clipdebias.probes import JTT
    >>> X, y, _ = shortcut_rows(2000)
    >>> X_rare, y_rare, _ = shortcut_rows(500, agreement=0, seed=1)  # against the shortcut
    >>> head = JTT(epochs=5).fit(X, y)
    >>> head.score(X_rare, y_rare) > 0.6
    True
    """

    first_epochs: int = 1
    upweight: float | None = None
    weight_decay: float = 0.1

    def _plan(self, rows: Rows) -> Plan:
        first, head = rows.linear_head(), rows.linear_head()
        train(Plan(first, self._sgd(first), rows.cross_entropies(first)), self.first_epochs)
        self.errors_ = first(rows.X).argmax(dim=1).cpu().numpy() != rows.classes
        even = max(0, (~self.errors_).sum() / max(1, self.errors_.sum()) - 1)
        weights = np.where(
            self.errors_, 1 + (even if self.upweight is None else self.upweight), 1.0
        )
        return Plan(head, self._sgd(head), rows.cross_entropies(head, weights=weights))
