"""No command replaces a file of another kind, or spoils an earlier output."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from clipdebias import Classifier, embed, load_embeddings
from clipdebias._utils.outputs import replacing
from clipdebias.studies.results import section
from tests.io.writing import write_files, write_tar


def contents(folder):
    return {f: (f.read_bytes(), f.stat().st_mtime_ns) for f in folder.rglob("*") if f.is_file()}


@pytest.fixture
def work(tiny, tmp_path, monkeypatch):
    """A working folder with pictures, a classifier and a user's own files."""
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path, ["a/1.png", "a/2.png", "b/3.png"])
    Classifier(np.array(["x", "y"]), np.eye(2, 24), np.zeros(2), tiny.description()).save("c.npz")
    np.savez("own.npz", embeddings=np.eye(2))
    texts = {
        "results.json": "{}",
        "t.csv": "path,label\na/1.png,x\n",
        "audit.csv": "path,label,probability,plain_label,truth\n",
        "edited.csv": "path,label,probability,my notes\n",
        "page.md": "## Results\n\n| a |\n\nMy own words.\n",
        "text.npz": "mine",
    }
    return write_files(tmp_path, texts)


def test_only_a_commands_own_kind_of_file_is_replaced(work, run, tiny_model, monkeypatch):
    table = section("Title", [{"a": "1"}], "A note.")
    monkeypatch.setattr("clipdebias.studies.pasture.bench_pasture", lambda *_: [table, table])
    commands = {
        "ours.csv": ["predict", "c.npz", "a"],
        "ours.npz": ["embed", "a", "--model", tiny_model],
        "ours.md": ["bench", "pasture", "--root", "a", "--model", tiny_model],
    }
    for out, command in commands.items():
        (work / out).touch()
        assert "Error" not in run(*command, "--out", out) + run(*command, "--out", out)
    before = contents(work)
    for own, command in commands.items():
        for file in before.keys() - {work / own}:
            assert run(*command, "--out", file).startswith("Error: "), (command, file)
    assert "is the input" in run("predict", "c.npz", "ours.csv", "--out", "a/../ours.csv")
    assert "not pictures" in run("embed", "ours.npz", "--out", "ours.npz", "--model", tiny_model)
    assert contents(work) == before


@pytest.mark.parametrize("is_named", [True, False])
def test_a_folder_of_shards_belongs_to_one_input(is_named, work, tiny):
    embed("a", "out", encoder=tiny)
    if not is_named:  # as the first release wrote it
        manifest = json.loads(Path("out/clipdebias.json").read_text())
        del manifest["input"]
        Path("out/clipdebias.json").write_text(json.dumps(manifest))
    before = contents(work / "out")
    with pytest.raises(FileExistsError, match="holds the embeddings of"):
        embed("b", "out", encoder=tiny)
    assert contents(work / "out") == before
    write_files(work, ["a/0.png"])
    assert embed(work / "a", "out", encoder=tiny).count == 3


def test_a_second_run_is_refused_while_the_first_writes(work, tiny, monkeypatch):
    try_images = tiny.try_images

    def start_another(images):
        with pytest.raises(FileExistsError, match="another run is writing"):
            embed("b", "out", encoder=tiny)
        return try_images(images)

    monkeypatch.setattr(tiny, "try_images", start_another)
    embed("a", "out", encoder=tiny)
    assert load_embeddings("out").paths == [os.path.join("a", name) for name in ("1.png", "2.png")]


def test_a_run_that_fails_at_once_leaves_a_finished_folder_alone(work, tiny):
    embed("a", "out", encoder=tiny)
    before = contents(work / "out")
    (work / "a/0.png").write_text("broken")
    with pytest.raises(ValueError, match=r"0\.png"):
        embed("a", "out", encoder=tiny, shard_size=1)
    assert contents(work / "out") == before
    assert len(load_embeddings("out").paths) == 2


def test_a_failed_first_run_does_not_claim_its_folder(work, tiny):
    write_tar(work / "bad.tar", {"1.png": b"broken"})
    with pytest.raises(ValueError, match=r"1\.png"):
        embed("bad.tar", "out", encoder=tiny)
    assert embed("a", "out", encoder=tiny).count == 2


def test_the_next_run_clears_a_killed_ones_draft_and_no_other(tmp_path):
    script = (
        "import os, pathlib; from clipdebias._utils.outputs import replacing\n"
        "with replacing(pathlib.Path('x')): os._exit(1)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path)
    (left,) = tmp_path.iterdir()
    (tmp_path / ".download.part").touch()
    with replacing(tmp_path / "x") as first:
        assert not left.exists()
        with replacing(tmp_path / "x") as second:
            second.write(b"second")
        first.write(b"first")
    assert {f.name: f.read_text() for f in tmp_path.iterdir()} == {
        ".download.part": "",
        "x": "first",
    }


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_no_shard_is_mapped_when_it_is_replaced(work, tiny, monkeypatch):
    embed("a", "out", encoder=tiny)
    held, replace = load_embeddings("out"), os.replace

    def as_on_windows(draft, target):
        assert os.path.realpath(target) not in Path("/proc/self/maps").read_text()
        replace(draft, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    write_files(work, ["a/0.png"])
    np.testing.assert_allclose(
        load_embeddings(embed("a", "out", encoder=tiny).out).embeddings[1:],
        held.embeddings,
        atol=1e-5,
    )
