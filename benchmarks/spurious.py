"""cleanlab's check for spurious correlations, on the exam's sets. It needs cleanlab[image].

docs/results/exam.md has the results.
"""

import time
from pathlib import Path

import datasets
import typer
from cleanlab import Datalab

from clipdebias.studies.exam.drawing import write_set
from clipdebias.studies.exam.sets import DEVELOPMENT, SET_ASIDE
from clipdebias.studies.results import markdown_table

PROPERTIES = (
    "dark",
    "light",
    "low_information",
    "blurry",
    "odd_size",
    "odd_aspect_ratio",
    "grayscale",
)


def check(given):
    """The image properties that it finds to predict the label, at its default threshold."""
    table = {"image": given["path"].tolist(), "label": given["label"].tolist()}
    data = datasets.Dataset.from_dict(table).cast_column("image", datasets.Image())
    lab = Datalab(data, label_name="label", image_key="image", verbosity=0)
    lab.find_issues(
        issue_types={"image_issue_types": {p: {} for p in PROPERTIES}, "spurious_correlations": {}}
    )
    found = lab.get_info("spurious_correlations")
    scores = found["correlations_df"]
    return scores[scores["score"] < found["threshold"]]["property"].tolist(), scores["score"].min()


def main(root: Path, work: Path):
    """ROOT and WORK are those of `clipdebias bench audit`."""
    rows = []
    for exam in DEVELOPMENT + SET_ASIDE:
        given, _ = write_set(exam, root, work)
        started = time.perf_counter()
        found, lowest = check(given)
        rows.append(
            {
                "set": exam.name,
                "truth": exam.truth,
                "found": ", ".join(found),
                "lowest score": f"{lowest:.2f}",
                "seconds": f"{time.perf_counter() - started:.1f}",
            }
        )
    print(markdown_table(rows))


if __name__ == "__main__":
    typer.run(main)
