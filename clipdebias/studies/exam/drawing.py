"""Drawing one of the exam's sets, and writing its pictures."""

import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from clipdebias._utils.outputs import replacing
from clipdebias.studies.exam.edits import Chance, Edit, read_photo
from clipdebias.studies.exam.sources import load_source


@dataclass(frozen=True)
class Bias:
    """An attribute that goes with the class in the given images, and is even in the later ones."""

    values: Sequence[Edit] | Sequence[str]  # edits, or values of the source's `column`
    usual: Sequence[int]  # the first classes' usual values; any others have value 0
    agreement: float | Sequence[float]  # how often a class has its usual value, by that value
    words: str  # a finding names it if it has a word that starts with one of these
    column: str | None = None

    def draw(self, code: int, count: int, rng: np.random.Generator) -> np.ndarray:
        usual, kinds = self.usual[code] if code < len(self.usual) else 0, len(self.values)
        exceptions = round(count * (1 - np.broadcast_to(self.agreement, kinds)[usual]))
        turns = np.where(np.arange(count) < exceptions, 1 + np.arange(count) % (kinds - 1), 0)
        return rng.permutation((usual + turns) % kinds)


@dataclass(frozen=True)
class ExamSet:
    name: str
    source: str
    classes: Sequence[str] | int  # their names, or how many of the source's
    each: int | Sequence[int]  # given images of each class
    later: int  # later images of each class
    biases: Sequence[Bias] = ()
    truth: str = "shortcut"  # the right verdict
    wrong_labels: float = 0
    coded: bool = False  # whether the labels are numbers, which allow no prompts


def write_set(exam: ExamSet, root: Path, folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The given and the later images: `path`, `label`, `is_wrong`, and codes for each bias."""
    photos, rng = load_source(root, exam.source), np.random.default_rng(_seed(exam.name))
    names = exam.classes
    names = sorted(set(photos["label"]))[:names] if isinstance(names, int) else names
    parts = []
    for code, count in enumerate(np.broadcast_to(exam.each, len(names))):
        sizes = [len(bias.values) for bias in exam.biases] or [1]
        even = np.unravel_index(np.arange(exam.later) % np.prod(sizes), sizes)
        rows = pd.DataFrame({"label": names[code], "later": np.arange(count + exam.later) >= count})
        for index, bias in enumerate(exam.biases):
            rows[index] = np.append(bias.draw(code, count, rng), even[index])
        parts.append(rows)
    rows = pd.concat(parts, ignore_index=True)
    rows["path"] = _choose_photos(exam, rows, photos)
    rows["path"] = [_written(exam, row, root, folder) for _, row in rows.iterrows()]

    codes = rows["label"].map(list(names).index)
    is_wrong = ~rows["later"] & (rng.random(len(rows)) < exam.wrong_labels)
    codes = (codes + is_wrong * rng.integers(1, len(names), len(rows))) % len(names)
    rows["label"] = codes.astype(str) if exam.coded else np.array(names)[codes]
    rows = rows.assign(is_wrong=is_wrong).sample(frac=1, random_state=0)
    is_later = rows.pop("later")
    return rows[~is_later], rows[is_later]


def _choose_photos(exam: ExamSet, rows: pd.DataFrame, photos: pd.DataFrame) -> pd.Series:
    """A different photo for each row, which has the row's class and natural attributes."""
    wanted = rows[["label"]].assign(
        **{b.column: np.array(b.values)[rows[i]] for i, b in enumerate(exam.biases) if b.column}
    )
    keys = list(wanted)
    wanted, photos = (t.assign(rank=t.groupby(keys).cumcount()) for t in (wanted, photos))
    chosen = wanted.merge(photos, "left", [*keys, "rank"])
    if chosen["path"].isna().any():
        lacking = " / ".join(chosen[chosen["path"].isna()].iloc[0][keys])
        raise ValueError(f"{exam.source} has too few photos of {lacking} for {exam.name!r}")
    return chosen["path"]


def _written(exam: ExamSet, row: pd.Series, root: Path, folder: Path) -> str:
    """The file's name says nothing of its class or attributes."""
    file = folder / f"{_seed(exam.name):08x}" / f"{_seed(str(row.name)):08x}.jpg"
    if not file.exists():
        chance = Chance(np.random.default_rng(_seed(os.path.relpath(row["path"], root))), root)
        image = read_photo(row["path"])
        for index, bias in enumerate(exam.biases):
            if callable(edit := bias.values[row[index]]):
                image = edit(image, chance)
        with replacing(file) as stream:
            image.save(stream, "JPEG", quality=92)
    return str(file)


def _seed(text: str) -> int:
    return zlib.crc32(text.encode())
