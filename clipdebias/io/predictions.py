"""Reading what the user's own model answered: a label, or a score for each class."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from clipdebias._utils.arrays import is_tensor, to_numpy
from clipdebias.io.cells import Columns, as_text, given_cells, spelling_key
from clipdebias.io.listing import Listing
from clipdebias.io.names import plain
from clipdebias.io.tables import is_frame

type Predictions = str | ArrayLike | Mapping[str, ArrayLike]
_JOINT = r"[\s_:.\-\[(]"  # between a column's stem and its class


@dataclass(frozen=True)
class Answers:
    """The cells that hold a model's answers, before the classes are known."""

    name: str  # the column, or the stem of several
    columns: Columns
    is_ordered: bool = False  # whether the columns have no names, and follow the classes' order

    def scores(self, listing: Listing, label: np.ndarray) -> dict[str, np.ndarray]:
        """Each class's probabilities. They are NaN with no answer, and 0 if it is no class."""
        classes = sorted(set(label.tolist()) - {""})
        if all(name.lstrip("-").isdigit() for name in classes):
            classes.sort(key=int)
        scores = self._scores(listing, classes)
        if np.isnan(scores[label != ""]).all():
            raise ValueError(f"{self.name!r} has no answer for any labelled image")
        return dict(zip(classes, scores.T, strict=True))

    def _scores(self, listing: Listing, classes: list[str]) -> np.ndarray:
        named = {_key(name, self.name): name for name in self.columns if name != self.name}
        own = [named.get(spelling_key(name)) for name in classes]
        if self.is_ordered:
            return self._from_rows(listing, list(zip(*self.columns.values(), strict=True)), classes)
        if all(own):
            rows = zip(*(self.columns[name or ""] for name in own), strict=True)
            return self._from_rows(listing, list(rows), classes)
        if self.name not in self.columns:
            raise ValueError(
                f"the predictions have no column for the class {classes[own.index(None)]!r}; "
                f"they are {', '.join(self.columns)[:300]}"
            )
        cells, codes = self.columns[self.name], {spelling_key(c): i for i, c in enumerate(classes)}
        said = {cell: codes.get(spelling_key(cell)) for cell in set(cells) - {""}}
        strangers = sorted(cell for cell, code in said.items() if code is None)
        if strangers and all(cell.startswith("[") for cell in strangers):
            lists = [re.split(r"[\s,;]+", cell.strip("[] ")) if cell else [] for cell in cells]
            return self._from_rows(listing, lists, classes)
        if len(classes) == 2 and any(re.fullmatch(r"0?[.,]\d+", cell) for cell in strangers):
            return self._from_one_probability(listing, cells, classes)
        if strangers and len(set(said.values()) - {None}) < len(classes):
            problem = f"{self.name!r} answers {strangers[0]!r}, which is not a class, such as"
            raise listing.fault(cells.index(strangers[0]), f"{problem} {classes[0]!r}")
        if strangers:
            listing.warnings.append(
                f"answers that are no class, such as {strangers[0]!r}, count as wrong"
            )
        choices = np.vstack([np.eye(len(classes)), np.outer([np.nan, 0], np.ones(len(classes)))])
        places = {cell: -1 if code is None else code for cell, code in said.items()} | {"": -2}
        return choices.astype(np.float32)[[places[cell] for cell in cells]]

    def _from_rows(
        self, listing: Listing, rows: Sequence[Sequence[str]], classes: list[str]
    ) -> np.ndarray:
        scores = np.full((len(rows), len(classes)), np.nan)
        for row, cells in enumerate(rows):
            if any(cells):
                scores[row] = self._numbers(listing, row, cells, len(classes))
        if (scores < 0).any():  # logits, or logarithms
            scores = np.exp(scores - scores.max(axis=1, keepdims=True))
        return (scores / scores.sum(axis=1, keepdims=True).clip(1e-30)).astype(np.float32)

    def _from_one_probability(
        self, listing: Listing, cells: list[str], classes: list[str]
    ) -> np.ndarray:
        words = f" {spelling_key(re.sub(r'[_:.()]', ' ', self.name))} "
        meant = [f" {spelling_key(name.replace('_', ' '))} " in words for name in classes]
        if not any(meant):
            meant = [plain(name) in ("1", "true", "yes", "positive") for name in classes]
        if sum(meant) != 1:
            raise ValueError(
                f"{self.name!r} does not say whose probability it is; call the column "
                f"{self.name}_{classes[0]} or {self.name}_{classes[1]}"
            )
        given = [self._numbers(listing, r, [c], 1)[0] if c else np.nan for r, c in enumerate(cells)]
        shares = np.array(given, np.float32)[:, None]
        if len(outside := np.flatnonzero((shares < 0) | (shares > 1))):
            raise listing.fault(int(outside[0]), f"{self.name!r} is not a probability from 0 to 1")
        return np.where(meant, shares, 1 - shares)

    def _numbers(self, listing: Listing, row: int, cells: Sequence[str], count: int) -> list[float]:
        try:
            numbers = [
                float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")) for cell in cells
            ]
        except ValueError:
            numbers = []
        if len(numbers) != count or not all(number < np.inf for number in numbers):
            found = ", ".join(map(repr, cells))[:100]
            raise listing.fault(row, f"{self.name!r} must have {count} number(s), not {found}")
        return numbers


def find_answers(listing: Listing, given: Predictions) -> Answers:
    """A name stands for its column, and for those that add a class to it, as `p` for `p_cat`."""
    count, table = len(listing.paths), listing.table
    if isinstance(given, str):
        name = table.find(given) or given
        columns = {n: cells for n, cells in table.columns.items() if n == name or _key(n, name)}
        return Answers(name if columns else table.require(given), columns)
    if isinstance(given, Mapping) or is_frame(given):
        named = {f"predictions {as_text(n)}": values for n, values in given.items()}
        return Answers("predictions", {n: given_cells(v, n, count) for n, v in named.items()})
    values = to_numpy(given, "predictions") if is_tensor(given) else np.asarray(given)
    if values.ndim != 2 or values.shape[1] == 1:
        return Answers("predictions", {"predictions": given_cells(given, "predictions", count)})
    columns = {
        f"predictions {i}": given_cells(v, "predictions", count) for i, v in enumerate(values.T)
    }
    return Answers("predictions", columns, is_ordered=True)


def _key(column: str, stem: str) -> str:
    """What a column's name adds to the stem."""
    stem = re.escape(re.sub(f"{_JOINT}+$", "", stem))
    added = re.fullmatch(rf"{stem}(?:{_JOINT}+|(?=\d))(.+?)[\])]?", column, re.IGNORECASE)
    return spelling_key(added[1]) if added else ""
