"""`embed`: pictures in, a file or a folder of embeddings out."""

import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from clipdebias._utils.outputs import replacing, require_replaceable
from clipdebias.encoding.encoder import Encoder
from clipdebias.io import shards
from clipdebias.io.jobs import Job, plan_jobs, run_job
from clipdebias.io.labelling import Column
from clipdebias.io.layouts import Input
from clipdebias.io.npz import is_own_npz, write_npz
from clipdebias.io.stored import Skipped, joined

Task = tuple[int, Job, str]  # a shard's number, its job and the job's stamp
Runner = Callable[[Encoder, Sequence[Task], Path, bool], None]


@dataclass(frozen=True)
class Written:
    """What `embed` stored. It prints as one line.

    Attributes
    ----------
    out : Path
        The file or folder, for `load_embeddings`, `load_labelled` or `audit`.
    count : int
        How many rows it has.
    skipped : list of str
        Why each other picture was left out.
    reading : str
        How the input was read.

    Examples
    --------
    >>> from pathlib import Path
    >>> from clipdebias.io.embedding import Written
    >>> print(Written(Path("vectors.npz"), 11, ["cannot read 03.jpg"], ""))
    Wrote 11 of 12 embeddings to vectors.npz
    """

    out: Path
    count: int
    skipped: list[str]
    reading: str

    def __str__(self) -> str:
        return (
            f"Wrote {self.count:,} of {self.count + len(self.skipped):,} embeddings to {self.out}"
        )


def embed(
    source: Input,
    out: str | os.PathLike[str],
    *,
    encoder: Encoder | None = None,
    path: str | None = None,
    label: Column | None = None,
    split: Column | None = None,
    skip_bad: bool = False,
    shard_size: int = 10_000,
    ray: bool = False,
    workers: int | None = None,
    on_reading: Callable[[str], object] | None = None,
) -> Written:
    """Embed a dataset's pictures, and store them with its labels, splits and other columns.

    Parameters
    ----------
    source : path or DataFrame
        Pictures, in any layout that `load_labelled` reads. They need no labels.
    out : path
        An .npz file, or else a folder of shards, in which the same call resumes. Only an earlier
        output of `embed` is replaced.
    encoder : Encoder, optional
        By default `Encoder()`.
    path, label, split : optional
        As for `load_labelled`.
    skip_bad : bool
        Whether to leave out and record the pictures that cannot be read, in place of an error.
    shard_size : int
        Pictures in a shard. A tar file is one shard.
    ray : bool
        Whether to run on Ray: at $RAY_ADDRESS, or else on this machine.
    workers : int, optional
        How many actors Ray runs. By default one for each GPU, or else for each four cores.
    on_reading : callable, optional
        Gets the account of how the input was read, before any encoding; `print`, for example.

    Returns
    -------
    Written
        With `out`, `count`, `skipped` and `reading`.

    Examples
    --------
    >>> from pathlib import Path
    >>> from PIL import Image
    >>> from clipdebias import embed, load_embeddings
    >>> for colour in "blue", "red":
    ...     Path("colours", colour).mkdir(parents=True)
    ...     Image.new("RGB", (8, 8), colour).save(f"colours/{colour}/1.png")
    >>> print(embed("colours", "colours.npz"))
    Wrote 2 of 2 embeddings to colours.npz
    >>> load_embeddings("colours.npz").columns["label"]
    ['blue', 'red']
    """
    out = Path(out)
    is_file = out.suffix.lower() == ".npz"
    if is_file:
        require_replaceable(out, is_own_npz, "an embedding file that `embed` wrote")
    elif out.suffix[1:].isalpha() and not out.is_dir():
        raise ValueError(f"the output must be a folder or end in .npz, not {out.name!r}")
    if shard_size < 1 or (workers is not None and workers < 1):
        raise ValueError(f"shard_size and workers must be at least 1, not {shard_size}, {workers}")
    size = None if is_file and not ray else shard_size
    jobs, reading = plan_jobs(source, size, path=path, label=label, split=split, skip_bad=skip_bad)
    if on_reading:
        on_reading(reading)

    runner: Runner = fill
    if ray:
        from clipdebias.io.cluster import fill_on_ray

        runner = partial(fill_on_ray, workers=workers)
    encoder = encoder or Encoder()
    name = os.path.realpath(source) if isinstance(source, str | os.PathLike) else None
    to_shards = partial(_to_shards, encoder, jobs, name, skip_bad, runner)
    if not is_file:
        count, skipped = to_shards(out)
        return Written(out, count, [gap.reason for gap in skipped], reading)

    staging = out.with_name(f".{out.name}.shards")  # which a later run resumes
    with replacing(out) as file:
        if ray:
            to_shards(staging)
            stored = shards.read_shards(staging)
        else:
            parts = [run_job(encoder, job, skip_bad) for job in jobs]
            stored = joined(parts, np.concatenate([part.embeddings for part in parts]))
        write_npz(stored, file)
    if ray:
        shutil.rmtree(staging)
    return Written(out, len(stored.paths), [gap.reason for gap in stored.skipped], reading)


def fill(encoder: Encoder, tasks: Sequence[Task], folder: Path, skip_bad: bool) -> None:
    """Write the tasks' shards, in this process."""
    for index, job, stamp in tasks:
        shards.write_shard(folder, index, run_job(encoder, job, skip_bad), stamp)


def _to_shards(
    encoder: Encoder,
    jobs: list[Job],
    source: str | None,
    skip_bad: bool,
    runner: Runner,
    folder: Path,
) -> tuple[int, list[Skipped]]:
    def finished(task: Task) -> shards.Summary | None:
        found = shards.summary(folder, task[0])
        return (
            found if found and found.stamp == task[2] and (skip_bad or not found.skipped) else None
        )

    files = [file for job in jobs for file in job.files]
    with shards.filling(folder, len(jobs), encoder.description(), source, files):
        tasks = [(index, job, job.stamp()) for index, job in enumerate(jobs)]
        if waiting := [task for task in tasks if not finished(task)]:
            runner(encoder, waiting, folder, skip_bad)
        summaries = [found for task in tasks if (found := finished(task))]
        if len(summaries) < len(jobs):
            raise OSError(f"{folder} lacks some shards; is it the same folder on every machine?")
    return sum(s.rows for s in summaries), [gap for s in summaries for gap in s.skipped]
