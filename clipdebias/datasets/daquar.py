"""DAQUAR (Malinowski and Fritz, 2014), and a split in which its priors change."""

from pathlib import Path

import numpy as np
import pandas as pd

from clipdebias.io.tables import read_table

_TEST_SHARE = 0.3


def load_daquar(root: Path) -> pd.DataFrame:
    """`path`, `question`, `answer` (the first, where there are several) and their types.

    `root` holds `images/` and `data.csv`, with the columns question, answer and image_id.
    """
    table = pd.DataFrame(read_table(root / "data.csv", ["question", "answer", "image_id"]).columns)
    questions = table["question"].str.lower()
    kinds = [questions.str.contains("how many"), questions.str.contains("colou?r")]
    return pd.DataFrame(
        {
            "path": [str(root / "images" / f"{name}.png") for name in table["image_id"]],
            "question": table["question"],
            "answer": table["answer"].str.split(",").str[0].str.strip(),
            "question_type": questions.str.split().str[:3].str.join(" "),
            "answer_type": np.select(kinds, ["number", "colour"], "object"),
        }
    )


def changing_priors(question_type: pd.Series, answer: pd.Series, seed: int = 0) -> np.ndarray:
    """A mask of the test rows, which are whole (question type, answer) groups.

    Every answer keeps a group in train, under another question type.
    """
    groups = answer.groupby([question_type, answer]).ngroup().to_numpy()
    sizes, first = np.bincount(groups), np.unique(groups, return_index=True)[1]
    answers = pd.factorize(answer)[0][first]
    left, is_test = np.bincount(answers), np.zeros(len(sizes), bool)
    for group in np.random.default_rng(seed).permutation(len(sizes)):
        if left[answers[group]] > 1 and sizes[is_test].sum() < _TEST_SHARE * len(groups):
            is_test[group] = True
            left[answers[group]] -= 1
    return is_test[groups]
