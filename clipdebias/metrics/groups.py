"""Accuracy by group, where a group is a (class, attribute) pair."""

import html
import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from clipdebias._utils.labels import encode_labels
from clipdebias.metrics.intervals import wilson
from clipdebias.metrics.plots import BLUE, RED, bars

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Group = tuple[Hashable, Hashable]
MOST_GROUPS = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class GroupReport:
    """Accuracy in each (class, attribute) group, as `group_report` returns it.

    Accuracies are fractions, and NaN for an empty group. It prints as a table, and shows as HTML
    in Jupyter.

    Parameters
    ----------
    groups : list of (class, attribute)
        Every group, with or without rows.
    counts, correct : arrays of int
        Each group's number of rows, and of right predictions.
    weights : array, optional
        Each group's share in the weighted average.

    Attributes
    ----------
    accuracies : array
        Each group's, in the order of `groups`.
    worst : float
        The lowest accuracy among the groups that have rows.
    worst_group : (class, attribute)
        The group that has it; of those that tie, the smallest.
    worst_interval : (float, float)
        Its 95% Wilson interval.
    plain_average, group_mean, weighted_average : float
        The accuracy over rows, over groups, and by `weights`.
    average : float
        The weighted average if there are weights, and otherwise the plain one.
    empty_groups : list of (class, attribute)
        The groups with no rows.

    Examples
    --------
    >>> from clipdebias import group_report
    >>> y = ["cow", "cow", "cow", "cow", "camel", "camel"]
    >>> place = ["grass", "grass", "sand", "sand", "grass", "sand"]
    >>> pred = ["cow", "cow", "cow", "camel", "camel", "camel"]
    >>> report = group_report(y, pred, attribute=place)
    >>> report.worst_group, report.worst, report.group_mean
    (('cow', 'sand'), 0.5, 0.875)
    """

    groups: list[Group]
    counts: np.ndarray
    correct: np.ndarray
    weights: np.ndarray | None = None

    @property
    def accuracies(self) -> np.ndarray:
        return self.correct / np.where(self.counts > 0, self.counts, np.nan)

    @property
    def worst(self) -> float:
        """The lowest accuracy among the groups that have rows."""
        return float(np.nanmin(self.accuracies))

    @property
    def worst_group(self) -> Group:
        return self.groups[self._worst_index]

    @property
    def worst_interval(self) -> tuple[float, float]:
        """The 95% Wilson interval of the worst group's accuracy."""
        worst = self._worst_index
        low, high = wilson(self.correct[worst], self.counts[worst])
        return float(low), float(high)

    @property
    def empty_groups(self) -> list[Group]:
        return [self.groups[index] for index in np.flatnonzero(self.counts == 0)]

    @property
    def average(self) -> float:
        """The weighted average if weights were given, and otherwise the plain one."""
        return self.plain_average if self.weights is None else self.weighted_average

    @property
    def plain_average(self) -> float:
        """The share of all rows that are right."""
        return float(self.correct.sum() / self.counts.sum())

    @property
    def group_mean(self) -> float:
        """The mean accuracy of the groups that have rows."""
        return float(np.nanmean(self.accuracies))

    @property
    def weighted_average(self) -> float:
        """Groups weighted as given. NaN without weights, or if an empty group has weight."""
        if self.weights is None:
            return float("nan")
        used = self.weights > 0
        return float(np.average(self.accuracies[used], weights=self.weights[used]))

    def to_frame(self) -> pd.DataFrame:
        """A row for each group.

        Returns
        -------
        DataFrame
            `class`, `attribute`, `count`, `accuracy`, and the `low` and `high` ends of its 95%
            Wilson interval.
        """
        low, high = wilson(self.correct, self.counts)
        return pd.DataFrame(self.groups, columns=["class", "attribute"]).assign(
            count=self.counts, accuracy=self.accuracies, low=low, high=high
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Bars with their intervals, the worst group's in red.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib Axes
            Those that were drawn on.
        """
        frame = self.to_frame()
        accuracy, low, high = (100 * frame[column] for column in ("accuracy", "low", "high"))
        worst = self.worst_group
        colours = [RED if group == worst else BLUE for group in self.groups]
        names = [f"{_name(g)} (n={n:,})" for g, n in zip(self.groups, self.counts, strict=True)]
        style = {"xerr": [accuracy - low, high - accuracy], "color": colours}
        ax = bars(accuracy.set_axis(names), ax, "accuracy, % (95% interval)", **style)
        for row in frame.index[self.counts == 0]:
            ax.text(1, row, "no rows", va="center", style="italic")
        ax.set_xlim(0, 100)
        ax.set_title(f"Worst group: {self.worst:.1%}", loc="left")
        return ax

    def __repr__(self) -> str:
        return "\n".join([self._display_table().to_string(index=False), *self._summary()])

    def _repr_html_(self) -> str:
        summary = "<br>".join(html.escape(line) for line in self._summary())
        return f"{self._display_table().to_html(index=False, border=0)}<p>{summary}</p>"

    @property
    def _worst_index(self) -> int:
        """Of groups that tie, the smallest, which is the least certain."""
        return int(np.lexsort((self.counts, self.accuracies))[0])

    def _display_table(self) -> pd.DataFrame:
        frame = self.to_frame()
        table = frame[["class", "attribute", "count"]].astype(str)
        table["accuracy"] = [f"{value:.1%}" for value in frame["accuracy"]]
        table["95% interval"] = [f"{row.low:.1%} to {row.high:.1%}" for row in frame.itertuples()]
        table.loc[self.counts == 0, ["accuracy", "95% interval"]] = "no rows", ""
        return table

    def _summary(self) -> list[str]:
        averages = f"Average: plain {self.plain_average:.1%}, group mean {self.group_mean:.1%}"
        if self.weights is not None:
            weighted = self.weighted_average
            averages += f", weighted {'unknown' if np.isnan(weighted) else f'{weighted:.1%}'}"
        lines = [f"Worst group: {_name(self.worst_group)}, {self.worst:.1%}", averages]
        return [*lines, _gaps(self.empty_groups)] if self.empty_groups else lines


def group_report(
    y: ArrayLike,
    pred: ArrayLike,
    *,
    attribute: ArrayLike | None = None,
    weights: Mapping[Group, float] | None = None,
) -> GroupReport:
    """Score predictions in every combination of class and attribute.

    Parameters
    ----------
    y, pred : (n,) labels
        True and predicted classes, as numbers or strings.
    attribute : (n,) or (n, m) labels, optional
        One label for each row, or m of them for m attributes. Without it, each class is a group.
    weights : mapping, optional
        Each (class, attribute) pair's share in the weighted average, such as `group_shares` of
        the training set. Counts work too.

    Returns
    -------
    GroupReport
        Each group's accuracy, the worst, and the averages. A group with no rows gives a warning.

    Examples
    --------
    >>> from clipdebias import group_report
    >>> y = ["cow", "cow", "cow", "cow", "camel", "camel"]
    >>> place = ["grass", "grass", "sand", "sand", "grass", "sand"]
    >>> pred = ["cow", "cow", "cow", "camel", "camel", "camel"]
    >>> group_report(y, pred, attribute=place)
    class attribute count accuracy    95% interval
    camel     grass     1   100.0% 20.7% to 100.0%
    camel      sand     1   100.0% 20.7% to 100.0%
      cow     grass     2   100.0% 34.2% to 100.0%
      cow      sand     2    50.0%   9.5% to 90.5%
    Worst group: cow / sand, 50.0%
    Average: plain 83.3%, group mean 87.5%
    """
    classes, class_codes = encode_labels(y, "y")
    predicted, predicted_codes = encode_labels(pred, "pred", len(class_codes))
    if not classes:
        raise ValueError("y is empty")
    if type(classes[0]) is tuple or type(predicted[0]) is tuple:
        raise ValueError("y and pred must hold one class for each row, not scores")
    if isinstance(classes[0], str) != isinstance(predicted[0], str):
        raise ValueError(
            f"y has labels such as {classes[0]!r} but pred such as {predicted[0]!r}, "
            "so none could match; map class indices to names first"
        )
    position = {label: code for code, label in enumerate(classes)}
    is_right = np.array([position.get(p, -1) for p in predicted])[predicted_codes] == class_codes

    groups, codes = _cross(classes, class_codes, attribute)
    present = set(groups)
    groups += [group for group in weights or {} if group not in present]
    counts = np.bincount(codes, minlength=len(groups))
    correct = np.bincount(codes[is_right], minlength=len(groups))
    shares = None if weights is None else _shares(weights, groups, counts)
    report = GroupReport(groups, counts, correct, shares)
    if report.empty_groups:
        warnings.warn(_gaps(report.empty_groups), stacklevel=2)
    return report


def group_shares(y: ArrayLike, *, attribute: ArrayLike | None = None) -> dict[Group, float]:
    """Each group's share of the rows, as `group_report` takes for `weights`.

    Parameters
    ----------
    y : (n,) labels
        The classes, usually of the training set.
    attribute : (n,) or (n, m) labels, optional
        One label for each row, or m of them for m attributes. Without it, each class is a group.

    Returns
    -------
    dict
        The share of every (class, attribute) pair, which is 0 for one with no rows.

    Examples
    --------
    >>> from clipdebias.metrics import group_shares
    >>> group_shares([0, 0, 0, 1], attribute=["in", "in", "out", "out"])
    {(0, 'in'): 0.5, (0, 'out'): 0.25, (1, 'in'): 0.0, (1, 'out'): 0.25}
    """
    groups, codes = _cross(*encode_labels(y, "y"), attribute)
    shares = np.bincount(codes, minlength=len(groups)) / len(codes)
    return dict(zip(groups, shares.tolist(), strict=True))


def _cross(
    classes: list[Hashable], class_codes: np.ndarray, attribute: ArrayLike | None
) -> tuple[list[Group], np.ndarray]:
    """Every (class, attribute) pair, and each row's index among them."""
    if attribute is None:
        return [(label, "all") for label in classes], class_codes
    values, codes = encode_labels(attribute, "attribute", len(class_codes))
    if len(classes) * len(values) > MOST_GROUPS:
        raise ValueError(
            f"{len(classes):,} classes by {len(values):,} attribute values is more than the limit "
            f"of {MOST_GROUPS:,} groups; put a continuous attribute into bins"
        )
    return list(product(classes, values)), class_codes * len(values) + codes


def _shares(weights: Mapping[Group, float], groups: list[Group], counts: np.ndarray) -> np.ndarray:
    for group, count in zip(groups, counts, strict=True):
        if not isinstance(group, tuple) or len(group) != 2:
            raise ValueError(f"weights must be keyed on (class, attribute), not {group!r}")
        if count and group not in weights:
            raise ValueError(f"weights has no share for the group {group!r}; 0 leaves it out")
    shares = np.array([weights.get(group, 0) for group in groups], float)
    if not (np.isfinite(shares).all() and (shares >= 0).all() and shares.any()):
        raise ValueError("weights must be finite, not negative and not all zero")
    return shares / shares.sum()


def _name(group: Group) -> str:
    return f"{group[0]} / {group[1]}"


def _gaps(empty: list[Group]) -> str:
    names = ", ".join(map(_name, empty[:5])) + (", ..." if len(empty) > 5 else "")
    return f"{len(empty)} group(s) have no rows, so the true worst group may be lower: {names}"
