"""CelebA (Liu et al., 2015) in its official layout or Kaggle's, whole or in part."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from clipdebias.encoding.sources import list_images
from clipdebias.io.names import SPLITS


@dataclass(frozen=True)
class CelebA:
    """An entry for each face."""

    paths: list[str]
    attributes: pd.DataFrame  # 40 boolean columns
    split: np.ndarray

    @property
    def gender(self) -> np.ndarray:
        """CelebA's binary `Male` annotation, which records how a face was perceived."""
        return np.where(self.attributes["Male"], "male", "female")

    @property
    def hair(self) -> np.ndarray:
        return np.where(self.attributes["Blond_Hair"], "blond", "dark")


def load_celeba(root: str | os.PathLike[str], limit: int | None = None) -> CelebA:
    """The faces that are under `root`, or at most `limit` of each split, drawn at random.

    `root` holds `list_attr_celeba` and `list_eval_partition`, as .txt or .csv. A file's name may
    have a prefix, as in 10000_028381.jpg.
    """
    attributes = _read_list(root, "list_attr_celeba")
    partition = _read_list(root, "list_eval_partition").iloc[:, 0]
    files = pd.Series({Path(path).stem.rpartition("_")[2]: path for path in list_images(root)})
    files = files.sort_index()
    for name, listed in ("attribute", attributes), ("partition", partition):
        if len(unlisted := files.index.difference(listed.index)):
            raise ValueError(f"{files[unlisted[0]]} is not in CelebA's {name} list")
    if limit is not None:
        shuffled = files.sample(frac=1, random_state=0)
        files = shuffled.groupby(partition[shuffled.index]).head(limit).sort_index()
    split = np.array(SPLITS)[partition[files.index].to_numpy()]
    return CelebA(files.tolist(), attributes.loc[files.index] > 0, split)


def _read_list(root: str | os.PathLike[str], name: str) -> pd.DataFrame:
    """A list's numbers, indexed by the file's number."""
    found = [file for suffix in ("txt", "csv") for file in Path(root).glob(f"{name}.{suffix}")]
    if not found:
        raise FileNotFoundError(f"{root} has no {name}.txt or {name}.csv")
    # The official lists have a count line, or no header, or one without the file name's column.
    with found[0].open(encoding="utf-8-sig") as file:
        start = [re.split(r"[,\s]+", file.readline().strip()) for _ in range(3)]
    is_data = [bool(re.fullmatch(r"\d+\.\w+", cells[0])) for cells in start]
    if not any(is_data):
        raise ValueError(f"{found[0]} has no row that starts with a name such as 000001.jpg")
    skipped, separator = is_data.index(True), "," if found[0].suffix == ".csv" else r"\s+"
    table = pd.read_csv(found[0], sep=separator, header=None, skiprows=skipped, index_col=0)
    if skipped:
        table.columns = start[skipped - 1][-table.shape[1] :]
    return table.rename(index=lambda file_name: file_name.partition(".")[0])
