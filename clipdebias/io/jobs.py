"""What there is to embed, divided into jobs that each fill one shard."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path

from clipdebias.encoding.cache import digest
from clipdebias.encoding.encoder import Encoder
from clipdebias.encoding.sources import Source
from clipdebias.io.bad_files import require_readable
from clipdebias.io.cells import Columns
from clipdebias.io.labelling import Column
from clipdebias.io.layouts import Input, list_tars, tars_in
from clipdebias.io.listing import Listing
from clipdebias.io.names import LABEL_COLUMNS, plain
from clipdebias.io.reading import list_for, rows_of
from clipdebias.io.rows import Rows
from clipdebias.io.stored import Skipped, StoredEmbeddings
from clipdebias.io.tars import TAR_SUFFIXES, list_samples

_MOST_TARS_LISTED = 100  # more are listed by the workers, or a cluster would wait for one process
_TARS_SHOWN = 3


@dataclass(frozen=True)
class Pictures:
    """Pictures with their columns, and the files that they are in."""

    images: Sequence[Source]
    columns: Columns
    files: Sequence[str]

    def listed(self) -> "Pictures":
        """These pictures, which need no more listing."""
        return self

    def stamp(self) -> str:
        """Changes when any file, or what is recorded about it, does."""
        return _stamp(self.files, self.columns)


@dataclass(frozen=True)
class Archive:
    """A tar file that has not been opened yet."""

    file: str

    @property
    def files(self) -> Sequence[str]:
        """The tar file alone."""
        return [self.file]

    def listed(self) -> Pictures:
        """Its samples."""
        images, columns = list_samples(self.file)
        return Pictures(images, {"path": [i.filename for i in images]} | columns, self.files)

    def stamp(self) -> str:
        """Changes when the file does."""
        return _stamp(self.files, [])


Job = Pictures | Archive


def plan_jobs(
    source: Input,
    shard_size: int | None,
    *,
    path: str | None = None,
    label: Column | None = None,
    split: Column | None = None,
    skip_bad: bool = False,
) -> tuple[list[Job], str]:
    """A job for each tar file or `shard_size` pictures, or one for all; and how they were read."""
    if isinstance(source, str | os.PathLike) and label is None and split is None:
        tars = tars_in(folder) if os.path.isdir(folder := os.fspath(source)) else []
        if len(tars) > _MOST_TARS_LISTED:
            some = list_tars(tars[:_TARS_SHOWN], Path(folder), folder)
            some.layout = f"the first {_TARS_SHOWN} of {len(tars):,} tar files"
            return [Archive(file) for file in tars], rows_of(some).reading

    listing = list_for(source, path, label, split, None, not skip_bad, needs_labels=False)
    if listing.images is None:
        raise ValueError(f"{listing.table.file or 'the array'} holds embeddings, not pictures")
    rows = rows_of(listing, label, split)
    columns = _stored_columns(listing, rows, label is not None, split is not None)
    files = [file for file, count in listing.packs.items() for _ in range(count)] or listing.paths
    ends = [*range(0, len(rows), shard_size or len(rows)), len(rows)]
    if shard_size and listing.packs and files[0].lower().endswith(TAR_SUFFIXES):
        ends = sorted({0, *accumulate(listing.packs.values())})
    jobs: list[Job] = [
        Pictures(
            listing.images[start:end],
            {name: cells[start:end] for name, cells in columns.items()},
            list(dict.fromkeys(files[start:end])),
        )
        for start, end in pairwise(ends)
    ]
    return jobs, rows.reading


def run_job(encoder: Encoder, job: Job, skip_bad: bool) -> StoredEmbeddings:
    """Embed a job's pictures."""
    pictures = job.listed()
    result = encoder.try_images(pictures.images)
    require_readable(result.missing.values(), skip_bad)
    embeddings, columns, paths = result.embeddings, pictures.columns, pictures.columns["path"]
    if result.missing:
        kept = [row for row in range(len(paths)) if row not in result.missing]
        embeddings = embeddings[kept]
        columns = {name: [cells[row] for row in kept] for name, cells in columns.items()}
    skipped = [Skipped(row, paths[row], reason) for row, reason in result.missing.items()]
    return StoredEmbeddings(embeddings, columns, encoder.description(), skipped)


def _stored_columns(listing: Listing, rows: Rows, has_label: bool, has_split: bool) -> Columns:
    """The cells as they were written, with the labels and splits that were found elsewhere."""
    columns = {"path": listing.paths} | {
        name: cells
        for name, cells in listing.table.columns.items()
        if name in rows.columns or name in ("split", "json") or plain(name) in LABEL_COLUMNS
    }
    for name, values, is_given in (
        ("label", rows.label, has_label),
        ("split", rows.split, has_split),
    ):
        if values is None:
            continue
        if name in rows.columns:  # another column was named in its place
            columns[f"original {name}"] = columns[name]
        # Rows that a folder's table leaves out have theirs from the folders.
        if is_given or name not in columns or listing.unlisted:
            columns[name] = values.tolist()
    return {
        name: values.tolist() for name, values in rows.columns.items() if name not in columns
    } | columns


def _stamp(files: Sequence[str], recorded: object) -> str:
    facts = [os.stat(file) if os.path.exists(file) else None for file in files]
    states = [fact and (fact.st_size, fact.st_mtime_ns, fact.st_ctime_ns) for fact in facts]
    return digest(json.dumps([files, states, recorded]).encode()).hex()
