"""What discovery gives back."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from clipdebias.discovery.evidence import Estimate
from clipdebias.discovery.naming import Origin

Status = Literal["confounded", "shortcut", "too few", "harder", "harmless"]  # the gravest first


@dataclass(frozen=True, eq=False, repr=False)
class Shortcut:
    """Something that goes with the label, as `find_shortcuts` returns it. It prints as a sentence.

    Attributes
    ----------
    name : str
        A plain name; for a column, the column's.
    source : {"column", "prompts", "background", "concept", "pixels", "file"}
        Where it was found.
    words : list of str
        What it looks like, best first. Words need a model or the images.
    values : (n,) ndarray of int
        Each row's position in `levels`, or -1 where a column's cell is empty.
    levels : list of str
        The names of its values.
    status : {"shortcut", "confounded", "too few", "harmless"}
        Whether a plain classifier leans on it; or that nothing, or too little, goes against it.
        In an audit of the user's model, it is that model that leans, and "harder" marks what
        raises its errors in every class alike.
    strength : tuple of float
        How much more common `level` is in `common_in` than in the other classes, from 0 to 1,
        and the two ends of its 95% interval.
    level : str
        The value that differs most between the classes.
    common_in, rare_in : list
        The classes on each side. A class with under ten rows is on neither. For the
        user's model, `common_in` has the classes that it answers more often with `level`.
    shares : tuple of float
        The share of each side's rows that have `level`.
    against : (n,) ndarray of bool
        The rows whose value speaks for another class than their own.
    loss : tuple of float, or None
        The accuracy that a plain classifier loses on those rows, out of fold, with its interval.
        None if there are under five.
    is_felt : bool
        Whether it clearly moves that classifier's scores, even if too little to cost accuracy.
    is_estimate : bool
        Whether the values were inferred.
    also : list of str
        The names of other suspects that are the same thing.
    factors : list of ndarray
        The values of all those, which is what a classifier should ignore.

    Examples
    --------
    >>> from clipdebias import find_shortcuts
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> X, y, place = shortcut_rows(1000, 0.9)
    >>> (found,) = find_shortcuts(X, y, columns={"place": place})
    >>> found.name, found.source, found.status, len(found.values)
    ('place', 'column', 'shortcut', 1000)
    """

    name: str
    source: Origin
    words: list[str]
    values: np.ndarray
    levels: list[str]
    status: Status
    strength: Estimate
    level: str
    common_in: list
    rare_in: list
    shares: tuple[float, float]
    against: np.ndarray
    loss: Estimate | None
    is_felt: bool
    is_estimate: bool
    also: list[str]
    factors: list[np.ndarray]

    def __repr__(self) -> str:
        (high, low), is_named = self.shares, self.name == self.level
        subject = self.name if is_named else f"{self.name} ({self.level})"
        if not self.rare_in:
            return f"{subject} is in {high:.0%} of the images"
        return (
            f"{subject} is in {high:.0%} of {listed(self.common_in)} "
            f"and {low:.0%} of {listed(self.rare_in)}"
        )


def listed(names: list) -> str:
    if len(names) > 3:
        return f"{len(names):,} classes such as {names[0]}"
    return (
        ", ".join(map(str, names[:-1])) + " or " * (len(names) > 1) + "".join(map(str, names[-1:]))
    )
