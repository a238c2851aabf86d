"""The `embed` command: images in, a file or a folder of embeddings out."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from clipdebias._utils.outputs import replacing
from clipdebias.encoding.encoder import Encoder
from clipdebias.io.inputs import Job, plan_jobs
from clipdebias.io.npz import write_npz
from clipdebias.io.stored import joined, run_job

Task = tuple[int, Job, str]  # a shard's number, its job and the job's stamp
Runner = Callable[[Encoder, Sequence[Task], Path, bool], None]


def embed(
    encoder: Encoder,
    source: Path,
    out: Path,
    *,
    skip_bad: bool = False,
    shard_size: int = 10_000,
    runner: Runner | None = None,
) -> tuple[int, list[str]]:
    """Write `out`; return how many rows it has, and why any others were skipped."""
    if out.suffix.lower() != ".npz":
        if out.suffix[1:].isalpha() and not out.is_dir():
            raise ValueError(f"the output must be a folder or end in .npz, not {out.name!r}")
        return _to_shards(encoder, plan_jobs(source, shard_size), out, skip_bad, runner or fill)
    with replacing(out) as file:
        if runner is None:
            stored = joined([run_job(encoder, job, skip_bad) for job in plan_jobs(source)])
            write_npz(stored, file)
        else:
            from clipdebias.io.shards import read_shards

            staging = out.with_name(f".{out.name}.shards")  # which a later run resumes
            _to_shards(encoder, plan_jobs(source, shard_size), staging, skip_bad, runner)
            write_npz(stored := read_shards(staging), file)
            shutil.rmtree(staging)
    return len(stored.paths), [gap.reason for gap in stored.skipped]


def fill(encoder: Encoder, tasks: Sequence[Task], folder: Path, skip_bad: bool) -> None:
    """Write the tasks' shards, in this process."""
    from clipdebias.io.shards import write_shard

    for index, job, stamp in tasks:
        write_shard(folder, index, run_job(encoder, job, skip_bad), stamp)


def _to_shards(
    encoder: Encoder, jobs: list[Job], folder: Path, skip_bad: bool, runner: Runner
) -> tuple[int, list[str]]:
    from clipdebias.io import shards  # pyarrow, which an .npz does without

    def is_done(index: int, stamp: str) -> bool:
        found = shards.summary(folder, index)
        return found is not None and found["stamp"] == stamp and (skip_bad or not found["skipped"])

    shards.begin(folder, len(jobs), encoder.description())
    tasks = [(index, job, job.stamp()) for index, job in enumerate(jobs)]
    if waiting := [task for task in tasks if not is_done(task[0], task[2])]:
        runner(encoder, waiting, folder, skip_bad)
    summaries = [s for index in range(len(jobs)) if (s := shards.summary(folder, index))]
    if len(summaries) < len(jobs):
        raise OSError(f"{folder} lacks some shards; is it the same folder on every machine?")
    shards.finish(folder)
    reasons = [gap["reason"] for summary in summaries for gap in summary["skipped"]]
    return sum(summary["rows"] for summary in summaries), reasons
