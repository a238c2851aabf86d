"""`clipdebias bench waterbirds`: from the files on disk to its tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from clipdebias.datasets.pools import Pool, load_pool
from clipdebias.datasets.waterbirds import Waterbirds, load_waterbirds
from clipdebias.encoding.encoder import Encoder
from clipdebias.studies import waterbirds_extras as extras
from clipdebias.studies.benchmark import Benchmark
from clipdebias.studies.leaderboard import Leaderboard
from clipdebias.studies.projections import ERM_C
from clipdebias.studies.published import published_study
from clipdebias.studies.results import Result, section
from clipdebias.studies.waterbirds import Embeddings, Experiment
from clipdebias.studies.wordings import WATERBIRDS


@dataclass(frozen=True)
class Inputs:
    """Where the data is. docs/results/study.md describes each layout."""

    root: Path
    pool: Path | None = None
    masks: Path | None = None
    boxes: Path | None = None
    backgrounds: Path | None = None
    stand_ins: Mapping[str, str] = field(default_factory=dict)


def bench_waterbirds(
    encoder: Encoder,
    inputs: Inputs,
    tables: Sequence[str],
    methods: Sequence[str],
    draws: int,
    seeds: int,
) -> Iterator[str]:
    """Each of `tables`, as Markdown."""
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
    benchmark = Benchmark(
        embeddings.images, data.label, data.background, data.split, embeddings.parts
    )
    classes = encoder.named_texts(WATERBIRDS.classes)
    if "study" in tables:
        results = Experiment(data, embeddings, pool, inputs.stand_ins, draws).run()
        rows = [
            r.cells(**published_study("waterbirds", encoder.model, r.method, r.k)) for r in results
        ]
        yield section(
            "Projecting backgrounds out", rows, *_notes(data, pool, inputs, draws, results)
        )
    if "changes" in tables:
        yield from extras.changes(benchmark, classes, embeddings.foregrounds)
    if "sufficiency" in tables:
        yield extras.sufficiency(benchmark)
    if "exemplars" in tables:
        yield extras.exemplars(benchmark, classes, draws)
    if "leaderboard" in tables:
        close_ups = partial(
            encoder.close_ups, data.paths(np.arange(len(data.split))), subject="bird"
        )
        board = Leaderboard("waterbirds", benchmark, encoder, WATERBIRDS, seeds, close_ups)
        yield board.run(methods)


def _encode(encoder: Encoder, data: Waterbirds, pool: Pool | None, inputs: Inputs) -> Embeddings:
    train, test = data.split == "train", data.split == "test"

    def painted(encode: Callable[..., np.ndarray], rows: np.ndarray) -> np.ndarray | None:
        if inputs.masks:
            return encode(data.paths(rows), masks=data.mask_paths(inputs.masks, rows))
        if inputs.boxes:
            return encode(data.paths(rows), boxes=data.boxes(inputs.boxes, rows))
        return None

    paths = data.paths(np.arange(len(test)))
    parts = encoder.separate(paths, subject="bird") if encoder.can_separate else None
    images = parts.whole if parts else encoder.images(paths)
    backgrounds = (
        encoder.images(data.place_paths(inputs.backgrounds, test))
        if inputs.backgrounds
        else painted(encoder.backgrounds, test)
    )
    return Embeddings(
        images,
        encoder.texts,
        pool=encoder.images(pool.paths) if pool else None,
        own_backgrounds=backgrounds,
        foregrounds=painted(encoder.foregrounds, test),
        train_foregrounds=painted(encoder.foregrounds, train),
        parts=parts,
    )


def _notes(
    data: Waterbirds, pool: Pool | None, inputs: Inputs, draws: int, results: list[Result]
) -> list[str]:
    test = data.split == "test"
    notes = [
        f"Percent, on {test.sum():,} test images of {len(test):,}. ± is the standard deviation "
        f"over {draws} draws. The ERM head (C = {ERM_C}) is fitted on whole images, or on "
        "masked ones where Fit says pixels.",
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
