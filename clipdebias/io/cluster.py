"""Filling shards on Ray Data, with a pool of actors that each hold the encoder."""

import logging
import os
import site
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from clipdebias._utils.threads import core_count
from clipdebias.encoding.encoder import Encoder
from clipdebias.encoding.provenance import Description, require_same_encoder
from clipdebias.io.embedding import Task, fill

_CORES_PER_WORKER = 4  # enough to decode for a GPU, and as many as a CPU model uses well


class Worker:
    """Each writes its shards itself, so no vector crosses the network twice."""

    def __init__(
        self,
        encoder: Description,
        device: str,
        tasks: Any,
        folder: Path,
        skip_bad: bool,
        cwd: str,
        home: dict[str, str],
    ) -> None:
        import ray

        os.environ.update(home)  # where the weights are
        os.chdir(cwd)  # so that relative paths mean what they did to the user
        self.tasks, self.folder, self.skip_bad = ray.get(tasks[0]), folder, skip_bad
        # No cache: SQLite's locks cannot be trusted across machines, and the shards resume a run.
        self.encoder = Encoder.from_description(encoder, device=device, cache=False, progress=False)
        require_same_encoder(encoder, self.encoder.description(), "this run")

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[str]]:
        try:
            fill(self.encoder, [self.tasks[i] for i in batch["id"]], self.folder, self.skip_bad)
        except (ValueError, OSError) as error:  # the user's to fix, and clearer without a traceback
            return {"error": [str(error).encode(errors="backslashreplace").decode()]}
        return {"error": [""]}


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
    with _ray_session(address) as ray:
        resources = ray.cluster_resources()
        cores = int(resources.get("CPU", 1))
        gpus = 0 if encoder.device == ["cpu"] else int(resources.get("GPU", 0))
        size = min(len(tasks), workers or gpus or max(1, cores // _CORES_PER_WORKER))
        settings = {
            "encoder": encoder.description(),
            "device": "cuda" if gpus else "cpu",
            "tasks": [ray.put(list(tasks))],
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
            compute=ray.data.ActorPoolStrategy(size=size, max_tasks_in_flight_per_actor=1),
            fn_constructor_kwargs=settings,
            num_cpus=min(_CORES_PER_WORKER, cores // size) or cores / size - 1e-3,
            num_gpus=min(1, gpus / size),
        )
        for outcome in outcomes.iter_rows():
            if outcome["error"]:
                raise ValueError(outcome["error"])


@contextmanager
def _ray_session(address: str | None) -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as home:
        quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DATA_USAGE_DISABLED": "1"}
        local: dict[str, Any] = {}
        if not address:
            # Even with statistics off, Ray asks the clouds' metadata addresses where it runs,
            # unless its home folder has this file. The last setting keeps it on loopback.
            Path(home, "ray_bootstrap_config.yaml").write_text("{}")
            quiet |= {"HOME": home, "PYTHONUSERBASE": site.getuserbase()}
            quiet |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
            local = {"num_cpus": core_count(), "include_dashboard": False}
        with patch.dict(os.environ, quiet):
            try:
                import ray
            except ImportError as error:
                raise ImportError("--ray needs Ray: pip install 'clipdebias[ray]'") from error
            with ray.init(address or "local", logging_level=logging.ERROR, **local):
                ray.data.DataContext.get_current().print_on_execution_start = False
                logging.getLogger("ray.data").setLevel(logging.ERROR)
                yield ray
