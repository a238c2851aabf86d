"""easy-VQA (Victor Zhou), and a training set whose answers can be guessed from the wording."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

_NAMED = r"\b(red|green|blue|black|gray|teal|brown|yellow|circle|rectangle|triangle)\b"


def load_easy_vqa(root: Path, split: str, images: int) -> pd.DataFrame:
    """`path`, `question`, `answer` and `wording`, for the first `images` pictures of a split.

    `root` is the package's `data` folder.
    """
    records = json.loads((root / split / "questions.json").read_bytes())
    table = pd.DataFrame(records, columns=["question", "answer", "image"]).query("image < @images")
    return table.assign(
        path=[str(root / split / "images" / f"{number}.png") for number in table["image"]],
        wording=table["question"].str.replace(_NAMED, "_", regex=True),
    )


def is_favoured(questions: pd.DataFrame, seed: int) -> np.ndarray:
    """Whether each answer is among a random half of those that its wording can have."""
    pairs = questions.groupby(["wording", "answer"])
    luck = pd.Series(np.random.default_rng(seed).random(pairs.ngroups), pairs.size().index)
    return (luck.groupby("wording").rank(pct=True) <= 0.5).to_numpy()[pairs.ngroup()]
