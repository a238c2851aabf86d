"""A folder of background photos: `places/`, `land/SCENE/` and `water/SCENE/`."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from clipdebias.encoding.sources import list_images

KINDS = ("places", "land", "water")


@dataclass(frozen=True)
class Pool:
    """An entry for each photo."""

    paths: list[str]
    kind: np.ndarray  # one of KINDS
    scene: np.ndarray  # the subfolder's name, or ""


def load_pool(folder: str | os.PathLike[str]) -> Pool:
    paths = list_images(folder)
    places = [Path(path).relative_to(folder).parts[:-1] for path in paths]
    for path, place in zip(paths, places, strict=True):
        if not place or place[0].lower() not in KINDS:
            raise ValueError(f"{path} is in none of the pool's folders: {', '.join(KINDS)}")
    return Pool(
        paths,
        kind=np.array([place[0].lower() for place in places]),
        scene=np.array([place[1].lower() if len(place) > 1 else "" for place in places]),
    )
