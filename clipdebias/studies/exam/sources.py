"""The public photo sets that the exam draws from, each as a table of `path` and `label`."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from clipdebias.datasets.celeba import load_celeba
from clipdebias.datasets.utkface import load_utkface
from clipdebias.datasets.waterbirds import load_waterbirds
from clipdebias.encoding.sources import list_images

_IMAGENETTE = {
    "n01440764": "tench", "n02102040": "springer spaniel", "n02979186": "cassette player",
    "n03000684": "chain saw", "n03028079": "church", "n03394916": "French horn",
    "n03417042": "garbage truck", "n03425413": "gas pump", "n03445777": "golf ball",
    "n03888257": "parachute",
}  # fmt: skip


@cache
def load_source(root: Path, name: str) -> pd.DataFrame:
    """The set in `root / name`, in a fixed random order, with any attributes that it records."""
    read = {"celeba": _celeba, "utkface": _utkface, "waterbirds": _species}.get(name, _by_folder)
    photos = read(root / name)
    if name == "pacs":
        photos["style"] = [Path(path).parts[-3] for path in photos["path"]]
    return photos.sample(frac=1, random_state=0)


def _by_folder(folder: Path) -> pd.DataFrame:
    paths = list_images(folder)
    names = (Path(path).parent.name for path in paths)
    return pd.DataFrame({"path": paths, "label": [_IMAGENETTE.get(name, name) for name in names]})


def _celeba(folder: Path) -> pd.DataFrame:
    faces = load_celeba(folder)
    has = faces.attributes.reset_index(drop=True)
    photos = pd.DataFrame(
        {
            "path": faces.paths,
            "label": np.where(has["Smiling"], "smiling", "serious"),
            "gender": faces.gender,
            "glasses": np.where(has["Eyeglasses"], "glasses", "none"),
            "hat": np.where(has["Wearing_Hat"], "hat", "none"),
        }
    )
    return photos[faces.split == "train"]


def _utkface(folder: Path) -> pd.DataFrame:
    faces = load_utkface(folder)
    faces = faces[faces["age"].between(20, 32) | faces["age"].between(45, 70)]
    return faces.assign(label=np.where(faces["age"] < 40, "young adult", "older adult"))


def _species(folder: Path) -> pd.DataFrame:
    """Sparrows and warblers by species. Waterbirds' test rows are kept for their own benchmark."""
    birds = load_waterbirds(folder)
    rows = np.flatnonzero(birds.split != "test")
    names = [name.split("/")[0].partition(".")[2] for name in birds.files[rows]]
    photos = pd.DataFrame({"path": list(map(str, birds.paths(rows))), "label": names})
    return photos[photos["label"].str.endswith(("Sparrow", "Warbler"))]
