"""Embeddings with their metadata, and the running of a job that makes them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from clipdebias.encoding.encoder import Encoder
from clipdebias.encoding.provenance import Description
from clipdebias.io.inputs import Job, Record


@dataclass(frozen=True)
class Skipped:
    row: int  # in the input, from 0
    path: str
    reason: str


@dataclass(frozen=True, eq=False)
class StoredEmbeddings:
    """What `load_embeddings` returns."""

    embeddings: np.ndarray
    columns: dict[str, list[str]]
    """`path`, and any of `label`, `attribute`, `split`, `key`, `caption` and `json`."""
    encoder: Description | None
    """None if another program made them."""
    skipped: list[Skipped] = field(default_factory=list)

    @property
    def paths(self) -> list[str]:
        return self.columns["path"]


def run_job(encoder: Encoder, job: Job, skip_bad: bool) -> StoredEmbeddings:
    parts = []
    for sources, records in job.batches():
        missing: dict[int, str] = {}
        if skip_bad:
            result = encoder.try_images(sources)
            embeddings, missing = result.embeddings[result.found], result.missing
        else:
            embeddings = encoder.images(sources)
        kept = [record for row, record in enumerate(records) if row not in missing]
        skipped = [Skipped(row, records[row]["path"], why) for row, why in missing.items()]
        parts.append(StoredEmbeddings(embeddings, _columns(kept), encoder.description(), skipped))
    if not parts:
        raise ValueError(f"{job} holds no samples")
    return joined(parts)


def joined(parts: Sequence[StoredEmbeddings]) -> StoredEmbeddings:
    """One after another. A column that a part lacks is empty there."""
    if len(parts) == 1:
        return parts[0]
    columns: dict[str, list[str]] = {name: [] for part in parts for name in part.columns}
    skipped: list[Skipped] = []
    for part in parts:
        start = len(columns["path"]) + len(skipped)
        skipped += [Skipped(start + gap.row, gap.path, gap.reason) for gap in part.skipped]
        for name, cells in columns.items():
            cells += part.columns.get(name, [""] * len(part.paths))
    embeddings = np.concatenate([part.embeddings for part in parts])
    return StoredEmbeddings(embeddings, columns, parts[0].encoder, skipped)


def _columns(records: list[Record]) -> dict[str, list[str]]:
    names = dict.fromkeys(["path", *(name for record in records for name in record)])
    return {name: [record.get(name, "") for record in records] for name in names}
