"""Whatever happens to a run, nothing is lost and no vector is wrong."""

import errno
import multiprocessing
import os
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import numpy as np
import pytest
from PIL import Image

from clipdebias import Encoder, load_embeddings
from clipdebias.cli import main
from clipdebias.io.embedding import embed

KILLS = int(os.environ.get("CLIPDEBIAS_SOAK", 3))
SHARD = 20


@pytest.fixture(scope="module")
def many(tiny, tmp_path_factory):
    """A folder of small pictures, and their vectors."""
    folder, rng = tmp_path_factory.mktemp("many"), np.random.default_rng(0)
    for number in range(max(1200, 240 * KILLS)):
        Image.fromarray(rng.integers(0, 255, (6, 6, 3), np.uint8)).save(folder / f"{number:05}.png")
    return folder, tiny.images(folder)


def run_main(arguments, environment, output, most_bytes):
    os.environ.update(environment)
    for stream in 1, 2:
        os.dup2(output.fileno(), stream)
    if most_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    sys.argv = ["clipdebias", *arguments]
    main()


class Forked:
    """Like `Popen`, but forked from a process that has imported torch, which takes seconds."""

    def __init__(self, arguments, environment, most_bytes):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["open_clip", __name__])
        reading, writing = context.Pipe(duplex=False)
        self.process = context.Process(
            target=run_main, args=(arguments, environment, writing, most_bytes)
        )
        with reading, writing:
            self.process.start()
            self.stdout = os.fdopen(os.dup(reading.fileno()))
        self.kill = self.process.kill

    @property
    def returncode(self):
        return self.process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self.process.join(timeout)
        return self.returncode

    def communicate(self, timeout=300):
        assert self.wait(timeout) is not None
        return self.stdout.read(), None


@pytest.fixture
def start(tiny_model, many, tmp_path):
    """Start `clipdebias embed` in a process of its own: a fork, unless it must start `afresh`."""
    started = []

    def start(out, *more, afresh=False, most_bytes=None):
        arguments = ["embed", str(many[0]), "--out", str(tmp_path / out), "--model", tiny_model]
        arguments += ["--precision", "exact", "--shard-size", str(SHARD), *more]
        environment = os.environ | {"CLIPDEBIAS_CACHE": str(tmp_path / "cache")}
        if afresh:
            process = subprocess.Popen(
                [sys.executable, "-m", "clipdebias", *arguments],
                env=environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        else:
            process = Forked(arguments, environment, most_bytes)
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()


def wait_for_a_shard(folder, process):
    """Return once one more shard is finished, or the process has ended."""
    before, deadline = len(list(folder.glob("metadata/*.parquet"))), time.monotonic() + 120
    while process.poll() is None and len(list(folder.glob("metadata/*.parquet"))) == before:
        assert time.monotonic() < deadline
        time.sleep(0.005)


def assert_clean(process, out, many):
    said = process.communicate(timeout=300)[0]
    assert process.returncode == 0, said
    stored = load_embeddings(out)
    assert stored.paths == sorted(map(str, many[0].iterdir()))
    np.testing.assert_allclose(stored.embeddings, many[1], atol=1e-5)
    return said


def test_a_killed_run_resumes_and_matches_a_clean_one(start, many, tmp_path):
    for delay in np.random.default_rng(0).uniform(0, 0.05, KILLS):
        wait_for_a_shard(tmp_path / "out", process := start("out"))
        time.sleep(delay)
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert_clean(start("out"), tmp_path / "out", many)
    assert not list((tmp_path / "out").rglob("*.part"))
    assert_clean(start("from-the-cache.npz"), tmp_path / "from-the-cache.npz", many)


def test_four_processes_share_one_cache(start, many, tmp_path):
    for number, process in enumerate([start(f"out{number}") for number in range(4)]):
        assert "Warning" not in assert_clean(process, tmp_path / f"out{number}", many)
    with closing(sqlite3.connect(tmp_path / "cache" / "embeddings.sqlite")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("SELECT COUNT(*) FROM vectors").fetchone() == (len(many[1]),)


def test_ctrl_c_ends_quickly_and_leaves_no_half_written_file(start, tmp_path):
    process = start("out", afresh=True)
    wait_for_a_shard(tmp_path / "out", process)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=2)[0]
    assert process.returncode == 130
    assert not list((tmp_path / "out").rglob("*.part"))
    with pytest.raises(ValueError, match="unfinished"):
        load_embeddings(tmp_path / "out")


def test_a_full_disk_keeps_the_old_output_and_a_sound_cache(start, tiny, many, tmp_path):
    embed(many[0] / "00000.png", tmp_path / "out.npz", encoder=tiny)
    old = (tmp_path / "out.npz").read_bytes()
    process = start("out.npz", most_bytes=60_000)  # past which a write fails as on a full disk
    said = process.communicate()[0]
    assert "going on without the cache" in said
    assert f"[Errno {errno.EFBIG}] cannot write {tmp_path / 'out.npz'}" in said.splitlines()[-1]
    assert "Traceback" not in said
    assert (tmp_path / "out.npz").read_bytes() == old
    assert not list(tmp_path.glob(".*"))
    assert "Warning" not in assert_clean(start("out.npz"), tmp_path / "out.npz", many)


def test_a_read_only_cache_still_answers(tiny_model, tiny, photos, tmp_path, monkeypatch):
    Encoder(tiny_model, precision="exact", cache=tmp_path).images(photos[:6])
    connect = sqlite3.connect  # as file modes do not bind root
    monkeypatch.setattr(
        sqlite3, "connect", lambda file, **k: connect(f"file:{file}?mode=ro", uri=True)
    )
    encoder = Encoder(tiny_model, precision="exact", cache=tmp_path)
    encoder.images(photos[:6])
    assert "_models" not in vars(encoder)
    with pytest.warns(UserWarning, match="readonly"):
        np.testing.assert_allclose(encoder.images(photos), tiny.images(photos), atol=1e-5)


@pytest.mark.filterwarnings("ignore:going on without the cache")
@pytest.mark.parametrize("seed", range(8))
def test_a_corrupted_cache_gives_no_wrong_vector(seed, tiny_model, many, tmp_path):
    paths, rng = sorted(many[0].iterdir())[:200], np.random.default_rng(seed)
    Encoder(tiny_model, precision="exact", cache=tmp_path).images(paths)
    content = np.fromfile(file := tmp_path / "embeddings.sqlite", np.uint8)
    content[rng.integers(len(content), size=3**seed)] ^= 0x55
    content[: len(content) - 5000 * (seed == 1)].tofile(file)
    vectors = Encoder(tiny_model, precision="exact", cache=tmp_path).images(paths)
    np.testing.assert_allclose(vectors, many[1][:200], atol=1e-5)


def test_a_file_that_changes_during_a_run_is_embedded_again(tiny, photos, tmp_path, monkeypatch):
    images, try_images = tiny.images, tiny.try_images

    def change_afterwards(paths):
        vectors = try_images(paths)
        photos[0].write_bytes(photos[1].read_bytes())
        return vectors

    with monkeypatch.context() as patch:
        patch.setattr(tiny, "try_images", change_afterwards)
        embed(photos[0].parent, tmp_path / "out", encoder=tiny)
    embed(photos[0].parent, tmp_path / "out", encoder=tiny)
    np.testing.assert_allclose(
        load_embeddings(tmp_path / "out").embeddings, images(photos), atol=1e-5
    )


def test_without_a_network_cached_weights_work_and_missing_ones_get_a_sentence(
    clip, photos, tmp_path
):
    def embed_offline(model):
        command = [
            sys.executable,
            "-m",
            "clipdebias",
            "embed",
            photos[0],
            "--out",
            tmp_path / "x.npz",
        ]
        environment = os.environ | {"HF_HUB_OFFLINE": "1"}
        return subprocess.run(
            [*command, "--no-cache", "--model", model],
            env=environment,
            capture_output=True,
            text=True,
        )

    assert "Wrote 1" in embed_offline(clip.model).stdout
    assert embed_offline("RN50x64").stderr.splitlines() == [
        "Error: the 'openai' weights of RN50x64 are not on this machine and could not be downloaded"
    ]


def test_a_script_needs_no_main_guard_and_an_encoder_survives_spawn(tiny_model, photos, tmp_path):
    (tmp_path / "script.py").write_text(
        f"""
import multiprocessing, clipdebias
multiprocessing.set_start_method("spawn", force=True)
encoder = clipdebias.Encoder({tiny_model!r}, cache=False)
vectors = encoder.images({str(photos[0].parent)!r})  # unguarded
if __name__ == "__main__":
    with multiprocessing.Pool(1) as pool:
        print(abs(pool.apply(encoder.images, [{str(photos[0].parent)!r}]) - vectors).max())
"""
    )
    said = subprocess.run(
        [sys.executable, tmp_path / "script.py"], capture_output=True, check=True, timeout=120
    )
    assert float(said.stdout) < 1e-5


def test_ray_resumes_and_survives_the_death_of_a_worker(start, many, tmp_path):
    pytest.importorskip("ray")
    psutil, out = pytest.importorskip("psutil"), tmp_path / "out"
    wait_for_a_shard(out, process := start("out"))
    process.kill()
    process.wait()
    first = (out / "img_emb/img_emb_00000.npy").stat().st_ino

    wait_for_a_shard(out, process := start("out", "--ray", "--workers", "2", afresh=True))
    workers = []
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.Error):
            workers += [child] if "MapWorker" in " ".join(child.cmdline()) else []
    workers[0].kill()
    assert not (out / f"metadata/metadata_{len(many[1]) // SHARD - 1:05}.parquet").exists()
    assert_clean(process, out, many)
    assert (out / "img_emb/img_emb_00000.npy").stat().st_ino == first
