"""`clipdebias demo`: the whole job on pictures that need no download."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from clipdebias._utils.outputs import require_own_folder
from clipdebias.auditing.workflow import audit
from clipdebias.datasets.planted import save_demo_folder
from clipdebias.encoding.encoder import Encoder
from clipdebias.metrics import group_report


def run_demo(encoder: Encoder, out: Path | None = None) -> Iterator[str]:
    """The demo's paragraphs, each as soon as it is known."""
    if out:
        require_own_folder(out, (out / "pictures/circle/train-000.jpg").is_file(), "a demo's")
    yield (
        "Circle or square? In nearly all training pictures, a circle is on a photo of a temple\n"
        "and a square on a photo of a flower. In the test pictures, the photo is no clue."
    )
    with TemporaryDirectory() as scratch:
        table = save_demo_folder(Path(out or scratch, "pictures"))
        pictures = pd.read_csv(table).assign(path=lambda rows: f"{table.parent}/" + rows["path"])
        # Its validation rows are even, which no user's are, and would cure any classifier.
        pictures = pictures.query("split != 'validation'").reset_index(drop=True)
        scene = pictures.pop("attribute")  # the audit is never told the backgrounds
        result = audit(pictures, out and out / "audit", subject="shape", encoder=encoder)

    test = result.predictions.query("split == 'test'")
    before, after = (
        group_report(test["truth"], test[column], attribute=scene[test.index])
        for column in ("plain_label", "label")
    )
    chosen = result.findings.chosen
    yield f"1. A linear probe on CLIP {encoder.model} learns the background:\n\n{before}"
    yield f"2. The audit sees only the classes. {result.findings.headline} Its classifier:"
    yield str(after)
    yield (
        f"Worst-group accuracy: {before.worst:.1%} before, {after.worst:.1%} after.\n"
        f"Labels used: {chosen.fit_labels} to fit, class to select, none to predict.\n"
        + (f"Report: {out / 'audit/report.html'}" if out else "For the report, add --out FOLDER.")
    )
