"""UTKFace (Zhang, Song and Qi, 2017), whose file names start AGE_GENDER_."""

import re
from pathlib import Path

import pandas as pd

from clipdebias.encoding.sources import list_images


def load_utkface(root: Path) -> pd.DataFrame:
    """`path`, `age` and `gender`, as the set's annotators perceived it."""
    rows = []
    for path in list_images(root):
        if not (found := re.match(r"(\d+)_([01])_", Path(path).name)):
            raise ValueError(f"{path} is not named AGE_GENDER_..., with a gender of 0 or 1")
        rows.append((path, int(found[1]), ("male", "female")[int(found[2])]))
    return pd.DataFrame(rows, columns=["path", "age", "gender"])
