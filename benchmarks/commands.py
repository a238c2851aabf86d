"""Time each command in a fresh process, with default settings, on three sizes of input.

docs/results/speed.md has the results.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import pandas as pd
import typer
from PIL import Image

from clipdebias import load_labelled
from clipdebias.studies.results import markdown_table


def run(arguments, cache):
    """Its seconds and peak memory, and the seconds until any provisional verdict."""
    started, first = time.perf_counter(), ""
    process = subprocess.Popen(
        [sys.executable, "-m", "clipdebias", *map(str, arguments)],
        env=os.environ | {"CLIPDEBIAS_CACHE": str(cache)},
        stdout=subprocess.PIPE,
        text=True,
    )
    for line in process.stdout:
        print(line, end="", file=sys.stderr)
        if line.startswith("Provisional"):
            first = f"; a first verdict at {time.perf_counter() - started:.0f} s"
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return f"{time.perf_counter() - started:.1f} s, {usage.ru_maxrss / 1e6:.1f} GB{first}"


def main(photos: Path, usual: int = 1200, work: Path | None = None):
    """PHOTOS is any labelled input of at least ten times --usual files."""
    rows, table = load_labelled(photos), defaultdict(dict)
    listed = pd.DataFrame({"path": map(os.path.abspath, rows.paths), "label": rows.label})
    with tempfile.TemporaryDirectory() as scratch:
        for count in usual // 10, usual, 10 * usual:
            (folder := Path(work or scratch, str(count))).mkdir(parents=True)
            given, one, report = folder / "given.csv", folder / "one.csv", folder / "report"
            listed.sample(count, random_state=0).to_csv(given, index=False)
            Image.effect_noise((640, 480), 40).save(folder / "new.jpg")
            one.write_text("path\nnew.jpg\n")
            predict = "predict", report, "--out", folder / "labels.csv"
            jobs = {
                "`audit`": ("audit", given, "--out", report),
                "`audit`, cached": ("audit", given, "--out", report),
                "`predict`, cached": (*predict, given),
                "`predict`, one new image": (*predict, one),
                "`embed`, cached": (
                    "embed",
                    given,
                    "--precision",
                    "fast",
                    "--out",
                    folder / "x.npz",
                ),
                "`cache`": ("cache",),
            }
            if count == usual:  # the size is nothing to these
                jobs["`export`"] = "export", report, "--out", folder / "classifier.onnx"
                jobs["`demo`"] = ("demo",)
            for name, arguments in jobs.items():
                table[f"{count:,} images"][name] = run(arguments, folder / "cache")
    frame = pd.DataFrame(table).fillna("").rename_axis("Command").reset_index()
    print(markdown_table(frame.to_dict("records")))


if __name__ == "__main__":
    typer.run(main)
