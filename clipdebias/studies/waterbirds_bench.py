"""`clipdebias bench waterbirds`: from the files on disk to the table beside the published one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from clipdebias.datasets.pools import Pool, load_pool
from clipdebias.datasets.waterbirds import Waterbirds, load_waterbirds
from clipdebias.encoding.encoder import Encoder
from clipdebias.studies.results import Result, markdown_table
from clipdebias.studies.waterbirds import ERM_C, Embeddings, Experiment

# Dai and Joshi (2024), arXiv 2405.14030: worst-group (/ weighted average) for (ViT, RN50).
PUBLISHED = {
    ("none (ERM head)", None): ("72.3 / 97.8", "61.4 / 96.6"),
    ("random Places images", 1): ("70.1", "61.8"),
    ("random Places images", 3): ("70.1", "62.2"),
    ("random Places images", 10): ("71.8", "63.1"),
    ("random nature images", 1): ("77.7", "62.9"),
    ("random nature images", 3): ("79.0", "66.2"),
    ("random nature images", 10): ("81.5", "61.5"),
    ("random nature images", 20): ("82.4", "62.8"),
    ("same class", 1): ("81.9", "73.5"),
    ("same class", 3): ("86.3", "78.8"),
    ("same class", 10): ("87.1", "74.0"),
    ("same subclass", 1): ("84.3", "74.3"),
    ("same subclass", 3): ("87.5", "79.8"),
    ("same subclass", 10): ("87.9", "72.9"),
    ("the image's own background", None): ("88.2 / 96.7", "79.3 / 93.8"),
    ("background masked away, no projection", None): ("91.1 / 97.7", "87.2 / 96.3"),
    ("group-reweighted head, C = 10", None): ("85.7 / 97.5", "80.4 / 94.2"),
}


@dataclass(frozen=True)
class Inputs:
    """Where the data is. docs/waterbirds.md describes each layout."""

    root: Path
    pool: Path | None = None
    masks: Path | None = None
    boxes: Path | None = None
    backgrounds: Path | None = None
    stand_ins: Mapping[str, str] = field(default_factory=dict)


def bench_waterbirds(encoder: Encoder, inputs: Inputs, draws: int = 10) -> str:
    """Run the study and return it as Markdown."""
    if inputs.masks and inputs.boxes:
        raise ValueError("give masks or boxes, not both")
    data = load_waterbirds(inputs.root)
    pool = load_pool(inputs.pool) if inputs.pool else None
    for scene, stand_in in inputs.stand_ins.items():
        if scene not in data.scene or pool is None or stand_in not in pool.scene:
            raise ValueError(
                f"the stand-in {scene}={stand_in} must name one of Waterbirds' scenes "
                f"({', '.join(np.unique(data.scene))}), then a scene folder of the pool"
            )
    embeddings = _encode(encoder, data, pool, inputs)
    results = Experiment(data, embeddings, pool, inputs.stand_ins, draws).run()
    table = markdown_table([_beside_published(result, encoder.model) for result in results])
    notes = "\n".join(f"- {note}" for note in _notes(data, pool, inputs, draws, results))
    title = f"{encoder.model} ({encoder.pretrained}), precision {encoder.precision}"
    return f"## {title}\n\n{table}\n\n{notes}\n"


def _encode(encoder: Encoder, data: Waterbirds, pool: Pool | None, inputs: Inputs) -> Embeddings:
    test = data.split == "test"
    subjects: dict[str, Any] = {}
    if inputs.masks:
        subjects["masks"] = data.mask_paths(inputs.masks, test)
    elif inputs.boxes:
        subjects["boxes"] = data.boxes(inputs.boxes, test)

    paths = data.paths(np.arange(len(test)))
    parts = encoder.separate(paths, subject="bird") if encoder.can_separate else None
    images = parts.whole if parts else encoder.images(paths)
    backgrounds = None
    if inputs.backgrounds:
        backgrounds = encoder.images(data.place_paths(inputs.backgrounds, test))
    elif subjects:
        backgrounds = encoder.backgrounds(data.paths(test), **subjects)
    return Embeddings(
        images,
        encoder.texts,
        pool=encoder.images(pool.paths) if pool else None,
        own_backgrounds=backgrounds,
        foregrounds=encoder.foregrounds(data.paths(test), **subjects) if subjects else None,
        parts=parts,
    )


def _beside_published(result: Result, model: str) -> dict[str, str]:
    vit, resnet = PUBLISHED.get((result.method, result.k), ("", ""))
    column = ("Published (RN50)", resnet) if model.startswith("RN") else ("Published (ViT)", vit)
    cells = list(result.cells().items())
    return dict([*cells[:5], column, *cells[5:]])


def _notes(
    data: Waterbirds, pool: Pool | None, inputs: Inputs, draws: int, results: list[Result]
) -> list[str]:
    test = data.split == "test"
    notes = [
        f"Percent, on {test.sum():,} test images of {len(test):,}. ± is the standard deviation "
        f"over {draws} draws. Projected and masked rows use the ERM head (C = {ERM_C}), "
        "fitted on whole images.",
        "Fit, Select and Predict give the labels used. Oracle rows need the truth about each test "
        "image's background, which a deployed model lacks.",
        "Published: Dai and Joshi (2024), worst group / weighted average. Their ViT figures fit "
        "ViT-L/14.",
    ]
    if pool:
        kinds, counts = np.unique(pool.kind, return_counts=True)
        notes.append(f"Pool: {', '.join(f'{n} {k}' for k, n in zip(kinds, counts, strict=True))}.")
    stand_ins = [f"{ours} for {theirs}" for theirs, ours in inputs.stand_ins.items()]
    if inputs.boxes:
        stand_ins.append("boxes for masks")
    if (inputs.boxes or inputs.masks) and not inputs.backgrounds:
        stand_ins.append("the image with its bird painted grey for its background photo")
    if stand_ins:
        notes.append(f"Stand-ins: {'; '.join(stand_ins)}.")
    if any(not result.reports for result in results):
        notes.append(
            "Rows not run need --masks or --boxes, or a --pool with k photos of each kind and "
            "scene (see --stand-in)."
        )
    return notes
