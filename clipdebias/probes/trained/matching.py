"""Matching each row to a partner in every other class, and batches made of such partners."""

import math
from collections.abc import Iterator

import numpy as np

from clipdebias._utils.labels import group_members
from clipdebias._utils.neighbours import nearest
from clipdebias.probes.base import Seed

_CANDIDATES = 8  # nearest distinct scores, among which a partner is drawn


def match_partners(
    scores: np.ndarray, classes: np.ndarray, environments: np.ndarray, rng: np.random.RandomState
) -> np.ndarray:
    """(n, classes): in each class, a row of the same environment whose score is nearest by KL.

    `scores` are probability vectors, and the labels are codes. Ties are broken at random, since
    always taking the first would leave a few rows to stand for a whole group. A class that an
    environment lacks has partner -1.
    """
    partners = np.full((len(scores), classes.max() + 1), -1)
    for members in group_members(environments):
        for rows in (members[part] for part in group_members(classes[members])):
            distinct, kinds = np.unique(scores[rows].round(3), axis=0, return_inverse=True)
            # KL(s || t) is least where s · log t is greatest.
            k = min(_CANDIDATES, len(distinct))
            fits, found = nearest(scores[members], np.log(distinct + 1e-4), k)
            near_ties = (fits >= fits[:, :1] - 1e-3).sum(axis=1)
            kind = found[np.arange(len(found)), rng.randint(near_ties)]
            order, sizes = np.argsort(kinds, kind="stable"), np.bincount(kinds)
            picks = order[(sizes.cumsum() - sizes)[kind] + rng.randint(sizes[kind])]
            partners[members, classes[rows[0]]] = rows[picks]
    partners[np.arange(len(scores)), classes] = np.arange(len(scores))
    return partners


class BalancedBatchSampler:
    """Yields lists of rows: a shuffled batch, and each row's partners in other classes.

    Give it to a torch `DataLoader` as `batch_sampler`. Each pass is a new epoch.

    Parameters
    ----------
    partners : (n, classes) array
        Each row's match in every class, as `CausalBalancing.partners_`.
    batch_size : int, default=64
        Rows before their partners are added.
    n_partners : int, default=1
        From how many other classes, drawn at random. Full balance needs all of them.
    random_state : int, RandomState or None, default=0
        Seeds the order and the draws.

    Attributes
    ----------
    partners, batch_size, n_partners
        As given.

    Examples
    --------
    >>> import numpy as np
    >>> from clipdebias.probes import BalancedBatchSampler
    >>> partners = np.array([[0, 2], [1, 2], [0, 2]])  # row 2 is the second class's only one
    >>> [sorted(batch) for batch in BalancedBatchSampler(partners)]
    [[0, 0, 1, 2, 2, 2]]
    """

    def __init__(
        self,
        partners: np.ndarray,
        batch_size: int = 64,
        n_partners: int = 1,
        random_state: Seed = 0,
    ) -> None:
        if not 1 <= n_partners < partners.shape[1]:
            raise ValueError(f"n_partners must be from 1 to {partners.shape[1] - 1}")
        self.partners, self.batch_size, self.n_partners = partners, batch_size, n_partners
        if isinstance(random_state, np.random.RandomState):
            random_state = random_state.randint(2**31)
        self._rng = np.random.default_rng(random_state)

    def __len__(self) -> int:
        return math.ceil(len(self.partners) / self.batch_size)

    def __iter__(self) -> Iterator[list[int]]:
        for rows in np.array_split(self._rng.permutation(len(self.partners)), len(self)):
            offered = self.partners[rows]
            unfit = (offered < 0) | (offered == rows[:, None])
            order = np.argsort(self._rng.random(offered.shape) + unfit, axis=1)[
                :, : self.n_partners
            ]
            chosen = np.take_along_axis(np.where(unfit, -1, offered), order, axis=1)
            yield [*rows.tolist(), *chosen[chosen >= 0].tolist()]
