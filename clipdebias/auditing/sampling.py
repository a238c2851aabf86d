"""A sample of a large input that is like the whole."""

import numpy as np
import pandas as pd

from clipdebias.discovery.evidence import FEWEST_IN_CLASS
from clipdebias.io.rows import Rows


def stratified_order(rows: Rows, seed: int) -> tuple[np.ndarray, int]:
    """The rows in an order of which any start is a sample, and the shortest that has every class.

    Each class of each split gets ten rows, and then its share. Rows with no label come last.
    """
    shuffled = np.random.default_rng(seed).permutation(len(rows))
    table = pd.DataFrame({"label": rows.label, "split": "" if rows.split is None else rows.split})
    if rows.predictions:  # which the user's model may have made for only a few rows
        table["has answer"] = ~np.isnan(next(iter(rows.predictions.values())))
    table = table.iloc[shuffled]
    strata = table.groupby(list(table), sort=False)
    rank, size = strata.cumcount().to_numpy(), strata["label"].transform("size").to_numpy()
    turn = np.where(rank < FEWEST_IN_CLASS, rank - FEWEST_IN_CLASS, rank / size)
    turn[table["label"] == ""] = np.inf
    return shuffled[np.argsort(turn, kind="stable")], int((turn == -FEWEST_IN_CLASS).sum())


def sampled(rows: Rows, count: int | None, seed: int) -> np.ndarray:
    """The numbers of `count` rows, or of all, in order."""
    if count is None or count >= len(rows):
        return np.arange(len(rows))
    order, fewest = stratified_order(rows, seed)
    if count < fewest:
        raise ValueError(
            f"sample must be at least {fewest:,}, to hold each class of each split, not {count}"
        )
    return np.sort(order[:count])
