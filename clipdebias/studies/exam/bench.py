"""`clipdebias bench audit`: which of the exam's tables to make."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from clipdebias.encoding.encoder import Encoder
from clipdebias.studies.exam.own_models import mark_models
from clipdebias.studies.exam.scoring import mark_part
from clipdebias.studies.exam.sets import DEVELOPMENT, SET_ASIDE

PARTS = {"development": DEVELOPMENT, "set-aside": SET_ASIDE}


def bench_audit(
    encoder: Encoder, root: Path, work: Path, tables: Sequence[str], only: Sequence[str], seeds: int
) -> Iterator[str]:
    starts = tuple(only) or ""
    parts = {part: [s for s in sets if s.name.startswith(starts)] for part, sets in PARTS.items()}
    for part, sets in parts.items():
        if part in tables and sets:
            yield mark_part(part, sets, encoder, root, work, seeds)
    simple = [exam for sets in parts.values() for exam in sets if len(exam.biases) < 2]
    with_waterbirds = "Waterbirds".startswith(starts)
    if "models" in tables and (simple or with_waterbirds):
        yield mark_models(simple, with_waterbirds, encoder, root, work)
