"""Just Train Twice (Liu et al., 2021)."""

import numpy as np

from clipdebias.probes.base import estimator
from clipdebias.probes.trained.training import Plan, Rows, TrainedHead, train


@estimator
class JTT(TrainedHead):
    """A linear head that gives more weight to the training errors of a briefly trained one.

    Parameters
    ----------
    first_epochs
        T, how long the first head trains. Its errors are kept in `errors_`.
    upweight
        λ, how many more copies of each error the second head sees. If None, enough for the
        errors to weigh as much as all other rows.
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
