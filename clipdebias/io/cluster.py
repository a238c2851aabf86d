"""Filling shards on Ray Data, with a pool of actors that each hold the encoder."""

import logging
import math
import os
import shutil
import site
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING
from unittest.mock import patch

import numpy as np

from clipdebias._utils.threads import core_count
from clipdebias.encoding.encoder import Encoder
from clipdebias.encoding.provenance import Description, require_same_encoder
from clipdebias.io.embedding import Task, fill

if TYPE_CHECKING:
    from ray import ObjectRef

_CORES_PER_WORKER = 4  # enough to decode for a GPU, and as many as a CPU model uses well
_MOST_TRIES = 3
_TRIES = ".tries"  # a folder with a byte for each time that a shard was begun


@dataclass(frozen=True)
class Pool:
    """How many actors to run, and what each one asks Ray for."""

    size: int
    cores: float
    gpus: float


def plan_pool(
    nodes: Sequence[Mapping[str, float]], wants_gpus: bool, shards: int, workers: int | None
) -> Pool:
    """Size the actors for the `nodes`' resources. One lives on one node, so totals mislead."""
    has_gpus = wants_gpus and any(node.get("GPU") for node in nodes)
    usable = [node for node in nodes if node.get("CPU") and (node.get("GPU") or not has_gpus)]
    cores = np.array([node["CPU"] for node in usable] or [1])
    gpus = np.array([node["GPU"] for node in usable]) if has_gpus else np.zeros(len(cores))
    usual = gpus if has_gpus else np.maximum(1, cores // _CORES_PER_WORKER)
    size = min(shards, workers or int(usual.sum()))
    # Each next actor goes where it gets the largest share of GPUs, or else of cores.
    scarce, counts = gpus if has_gpus else cores, np.zeros(len(cores))
    for _ in range(size):
        counts[np.argmax(scarce / (counts + 1))] += 1
    core_share, gpu_share = (
        float((resource[counts > 0] / counts[counts > 0]).min()) for resource in (cores, gpus)
    )
    whole_cores = min(_CORES_PER_WORKER, core_share // 1)
    # Part of a GPU cannot come from two.
    return Pool(size, whole_cores or core_share - 1e-3, gpu_share and 1 / math.ceil(1 / gpu_share))


class Worker:
    """Each writes its shards itself, so no vector crosses the network twice."""

    def __init__(
        self,
        encoder: Description,
        device: str,
        tasks: "list[ObjectRef[Task]]",
        folder: Path,
        skip_bad: bool,
        cwd: str,
        home: dict[str, str],
    ) -> None:
        os.environ.update(home)  # where the weights are
        os.chdir(cwd)  # so that relative paths mean what they did to the user
        self.tasks, self.folder, self.skip_bad = tasks, folder, skip_bad
        # No cache: SQLite's locks cannot be trusted across machines, and the shards resume a run.
        self.encoder = Encoder.from_description(encoder, device=device, cache=False, progress=False)
        require_same_encoder(encoder, self.encoder.description(), "this run")

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, list[str]]:
        """Fill the batch's shards, and give the error that stopped that, if any."""
        import ray

        try:
            for task in (ray.get(self.tasks[number]) for number in batch["id"]):
                self._count_try(task)
                fill(self.encoder, [task], self.folder, self.skip_bad)
        except (ValueError, OSError) as error:  # the user's to fix, and clearer without a traceback
            return {"error": [str(error).encode(errors="backslashreplace").decode()]}
        return {"error": [""]}

    def _count_try(self, task: Task) -> None:
        """Ray would replace a dead worker for ever, and cannot say what killed it."""
        index, job, _ = task
        with open(self.folder / _TRIES / str(index), "ab") as tries:
            if tries.tell() >= _MOST_TRIES:
                raise ValueError(
                    f"shard {index}, which starts with {job.files[0]}, killed its worker "
                    f"{_MOST_TRIES} times; it may need more memory than a worker has"
                )
            tries.write(b".")


def fill_on_ray(
    encoder: Encoder,
    tasks: Sequence[Task],
    folder: Path,
    skip_bad: bool,
    workers: int | None = None,
) -> None:
    """Run on the cluster at $RAY_ADDRESS, or on a new local one. Ray replaces a dead worker."""
    address = os.environ.get("RAY_ADDRESS")
    home = {} if address else {"HOME": str(Path.home())}
    with _scratch(folder / _TRIES), _ray_session(address) as ray:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        pool = plan_pool(nodes, encoder.device != ["cpu"], len(tasks), workers)
        settings = {
            "encoder": encoder.description(),
            "device": "cuda" if pool.gpus else "cpu",
            "tasks": [ray.put(task) for task in tasks],  # so that each worker fetches only its own
            "folder": folder,
            "skip_bad": skip_bad,
            "cwd": os.getcwd(),
            "home": home,
        }
        outcomes = ray.data.from_items(
            [{"id": number} for number in range(len(tasks))], override_num_blocks=len(tasks)
        ).map_batches(
            Worker,
            batch_size=1,
            compute=ray.data.ActorPoolStrategy(size=pool.size, max_tasks_in_flight_per_actor=1),
            fn_constructor_kwargs=settings,
            num_cpus=pool.cores,
            num_gpus=pool.gpus,
        )
        for outcome in outcomes.iter_rows():
            if outcome["error"]:
                raise ValueError(outcome["error"])


@contextmanager
def _scratch(folder: Path) -> Iterator[None]:
    shutil.rmtree(folder, ignore_errors=True)  # a killed run's
    folder.mkdir()
    try:
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _ray_session(address: str | None) -> Iterator[ModuleType]:
    with tempfile.TemporaryDirectory() as home:
        quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DATA_USAGE_DISABLED": "1"}
        if not address:
            # Even with statistics off, Ray asks the clouds' metadata addresses where it runs,
            # unless its home folder has this file. The last setting keeps it on loopback.
            Path(home, "ray_bootstrap_config.yaml").write_text("{}")
            quiet |= {"HOME": home, "PYTHONUSERBASE": site.getuserbase()}
            quiet |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        with patch.dict(os.environ, quiet):
            try:
                import ray
            except ImportError as error:
                raise ImportError(
                    '--ray needs Ray: in the folder of the source, run pip install ".[ray]"'
                ) from error
            with ray.init(
                address or "local",
                logging_level=logging.ERROR,
                num_cpus=None if address else core_count(),
                include_dashboard=None if address else False,
            ):
                ray.data.DataContext.get_current().print_on_execution_start = False
                logging.getLogger("ray.data").setLevel(logging.ERROR)
                yield ray
