"""The suspects whose values are known: columns, the user's prompts and the files' facts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from clipdebias._utils.labels import capped_sample
from clipdebias.discovery.clues import Clues
from clipdebias.discovery.evidence import Table
from clipdebias.discovery.naming import MEANINGS, Origin
from clipdebias.encoding.measuring import STATISTICS

_WIDE_GAP = 5.0  # standard deviations, which no difference in subject matter has been seen to make
_MOST_LEVELS = 100
_RARE = 3  # rows, below which a value joins "other"


@dataclass(frozen=True, eq=False)
class Suspect:
    name: str
    source: Origin
    values: np.ndarray  # for each row, a position in `levels`, or -1 if it is unknown
    levels: Sequence[str]
    words: Sequence[str] = ()
    topic: str = ""  # of the vocabulary
    tries: int = 1  # how many splits were looked at to find this one
    separation: float = np.inf  # d', if the values are estimates; 0 if it is not known

    @property
    def is_estimate(self) -> bool:
        return bool(self.separation < np.inf)


def known_suspects(clues: Clues, learnt: np.ndarray) -> Iterator[Suspect]:
    """In the order in which they may name a finding. Cuts are chosen on the `learnt` rows."""
    for name in dict.fromkeys([*clues.named, *clues.columns]):
        yield from _from_cells(name, "column", clues.columns[name], clues.classes, learnt)
    if clues.prompts:
        yield _from_prompts(clues, learnt)
    if clues.statistics is not None:
        yield from _from_treatments(clues.statistics, clues.classes, learnt)
    if not clues.facts:
        return
    width, height = clues.facts["width"], clues.facts["height"]
    sizes = np.array([f"{across} by {down}" for across, down in zip(width, height, strict=True)])
    words = ["image size", "resolution", "dimensions", "source"]
    yield from_text("camera", "file", clues.facts["camera"], learnt, ["camera", "source"])
    yield from_text("image size", "file", sizes, learnt, words, fewest=0.1)
    yield from_text("file format", "file", clues.facts["format"], learnt, ["file format", "source"])
    quality = pd.to_numeric(clues.facts["JPEG quality"], errors="coerce")
    for name, numbers, more in (
        ("image size", np.minimum(width, height), words[1:]),
        ("image size", width / height, ["aspect ratio", "shape"]),
        ("JPEG quality", quality, ["compression", "file size"]),
    ):
        yield from _from_numbers(name, "file", numbers, clues.classes, learnt, [name, *more])


def _from_cells(
    name: str, source: Origin, cells: np.ndarray, classes: np.ndarray, learnt: np.ndarray
) -> Iterator[Suspect]:
    distinct = pd.unique(cells[learnt & (cells != "")])
    if len(distinct) == 1:  # a flag, which is blank where it is off
        cells = np.where(cells == "", "blank", cells)
    numbers = pd.to_numeric(pd.Series(cells).str.replace(",", "."), errors="coerce").to_numpy(float)
    is_numeric = np.isfinite(numbers[cells != ""]).mean() > 0.95 if len(distinct) else False
    # A few numbers may be codes, such as a site's.
    if is_numeric and len(distinct) > max(12, 2 * (classes.max() + 1)):
        yield from _from_numbers(name, source, numbers, classes, learnt)
    if not is_numeric or len(distinct) <= _MOST_LEVELS:
        yield from_text(name, source, cells, learnt)


def from_text(
    name: str,
    source: Origin,
    cells: np.ndarray,
    learnt: np.ndarray,
    words: Sequence[str] = (),
    fewest: float = 0,
) -> Suspect:
    """Values that are rare, or under the share `fewest`, count as one."""
    codes, distinct = pd.factorize(pd.Series(cells, dtype=object).mask(cells == ""), sort=True)
    counts = np.bincount(codes[learnt] + 1, minlength=len(distinct) + 1)[1:]
    is_common = counts >= max(_RARE * (len(distinct) > 2), fewest * learnt.sum())
    kept = np.sort(np.argsort(-counts, kind="stable")[: min(_MOST_LEVELS, is_common.sum())])
    others = int(len(kept) < len(distinct))  # first, as a finding speaks of the last of two values
    places = np.append(np.zeros(len(distinct), int), -1)
    places[kept] = others + np.arange(len(kept))
    levels = [*["other"] * others, *map(str, distinct[kept])]
    return Suspect(name, source, places[codes], levels, words)


def _from_numbers(
    name: str,
    source: Origin,
    numbers: np.ndarray,
    classes: np.ndarray,
    learnt: np.ndarray,
    words: Sequence[str] = (),
) -> Iterator[Suspect]:
    """Cut in two where that best tells the classes apart."""
    known = np.isfinite(numbers)
    if not len(rows := np.flatnonzero(learnt & known)):
        return
    rows = rows[capped_sample(classes[rows], 50_000, np.random.RandomState(0))]
    ranked, ranks = np.unique(numbers[rows], return_inverse=True)  # the tree works in float32
    stump = DecisionTreeClassifier(criterion="entropy", max_depth=1, class_weight="balanced")
    tree = stump.fit(ranks[:, None], classes[rows]).tree_
    if tree.node_count > 1:
        cut = ranked[int(tree.threshold[0])]
        values, levels = np.where(known, numbers > cut, -1), [f"up to {cut:g}", f"over {cut:g}"]
        yield Suspect(name, source, values, levels, words, tries=len(ranked))


def _from_treatments(
    statistics: np.ndarray, classes: np.ndarray, learnt: np.ndarray
) -> Iterator[Suspect]:
    """Whole classes that were blurred, framed or turned grey, which no mixture can find."""
    for statistic in "sharpness", "border", "colour variety":
        numbers = statistics[:, STATISTICS.index(statistic)]
        name, low, high, words = MEANINGS[statistic]
        for cut in _from_numbers(name, "pixels", numbers, classes, learnt, words.split(", ")):
            below, above = (numbers[learnt & (cut.values == side)] for side in (0, 1))
            gap = (above.mean() - below.mean()) / np.sqrt((above.var() + below.var()) / 2 + 1e-9)
            if gap >= _WIDE_GAP and Table(cut.values[learnt], classes[learnt]).is_complete:
                yield replace(cut, levels=[low, high], separation=gap)


def _from_prompts(clues: Clues, learnt: np.ndarray) -> Suspect:
    """The nearest prompt; or, with only one, whether an image is nearer to it than most."""
    levels, cosines = list(clues.prompts), clues.whole @ np.array(list(clues.prompts.values())).T
    name, values = " or ".join(levels), cosines.argmax(axis=1)
    if len(levels) == 1:
        values, levels = 1 * (cosines[:, 0] > np.median(cosines[learnt])), [f"not {name}", name]
    return Suspect(name, "prompts", values, levels, list(clues.prompts), separation=0)
