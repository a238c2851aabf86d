import json
import re
import runpy
import shutil
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from clipdebias.cli import main

ROOT = Path(__file__).parents[1]


@pytest.fixture
def run(monkeypatch, capsys):
    """Run a command; return what it printed, or its error."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["clipdebias", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or capsys.readouterr().out

    return run


def test_the_demo_shows_a_bias_and_fixes_it(run):
    before, after = re.search(r"([\d.]+)% before, ([\d.]+)% after", run("demo")).groups()
    assert float(before) < 70
    assert float(after) > 85


def test_the_readme_example_runs(tmp_path, capsys):
    script = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1]
    assert len([line for line in script.splitlines() if line]) <= 10
    (tmp_path / "example.py").write_text(script, "utf-8")
    runpy.run_path(tmp_path / "example.py")
    before, after = re.findall(r"Worst group: .*, ([\d.]+)%", capsys.readouterr().out)
    assert float(after) > float(before) + 15


def test_embed_reads_a_folder_or_a_table(run, tiny_model, tiny, photos, tmp_path):
    (tmp_path / "list.csv").write_text("Path;label\nphotos\\05.jpg;a\nphotos/01.jpg;b\n")
    out = tmp_path / "new" / "vectors.npz"
    for source, expected in (photos[0].parent, photos), (tmp_path / "list.csv", photos[5::-4]):
        assert "Wrote" in run(
            "embed", source, "--out", out, "--model", tiny_model, "--precision", "exact"
        )
        with np.load(out) as saved:
            assert saved["paths"].tolist() == list(map(str, expected))
            np.testing.assert_allclose(saved["embeddings"], tiny.images(expected), atol=1e-5)
            assert saved["format_version"] == 1
            assert json.loads(saved["encoder"].item())["precision"] == "exact"


def test_embed_keeps_the_old_file_on_failure_and_records_skips(run, tiny_model, photos, tmp_path):
    photos[3].write_text("<html>")
    (tmp_path / "out").mkdir()
    out = tmp_path / "out" / "vectors.npz"
    out.write_text("old")
    command = "embed", photos[0].parent, "--out", out, "--model", tiny_model
    assert re.match(r"Error: cannot read .*03\.jpg", run(*command))
    assert [file.read_text() for file in out.parent.iterdir()] == ["old"]

    assert "11 of 12" in run(*command, "--skip-bad")
    with np.load(out) as saved:
        assert len(saved["embeddings"]) == len(saved["paths"]) == 11
        assert saved["skipped_rows"].tolist() == [3]
        assert saved["skipped_paths"].tolist() == [str(photos[3])]


@pytest.fixture
def layout(crops, tmp_path):
    """A small Waterbirds, with CUB's masks and boxes, Places photos and a pool."""
    rng = np.random.default_rng(0)

    def picture(name):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        crops[rng.integers(12)].rotate(rng.uniform(0, 360)).resize((40, 40)).save(tmp_path / name)

    scenes = ["/b/bamboo_forest", "/f/forest/broadleaf"], ["/o/ocean", "/l/lake/natural"]
    rows, boxes = ["img_id,img_filename,y,split,place,place_filename"], []
    for number, (split, y, place, kind) in enumerate(product(range(3), *[range(2)] * 3), start=1):
        rows.append(
            f"{number},a/{number}.jpg,{y},{split},{place},{scenes[place][kind]}/{number}.jpg"
        )
        boxes.append(f"{number} 5.0 5.0 20.0 20.0")
        picture(f"birds/a/{number}.jpg")
        picture(f"masks/a/{number}.png")
        picture(f"places{scenes[place][kind]}/{number}.jpg")
    (tmp_path / "birds" / "metadata.csv").write_text("\n".join(rows))
    (tmp_path / "boxes.txt").write_text("\n".join(boxes))
    folders = "places", "land/bamboo_forest", "land/broadleaf", "water/ocean", "water/river"
    for folder, number in product(folders, range(10)):
        picture(f"pool/{folder}/{number}.jpg")
    return tmp_path


@pytest.mark.filterwarnings("ignore:every weight is zero")
def test_bench_waterbirds_runs_the_rows_that_its_inputs_allow(run, tiny_model, layout, monkeypatch):
    monkeypatch.chdir(layout)
    command = "bench", "waterbirds", "--root", "birds", "--model", tiny_model, "--draws", 2
    pool = "--pool", "pool", "--stand-in", "lake=river"
    assert "not run" in run(*command)

    table = run(*command, *pool, "--boxes", "boxes.txt", "--out", "table.md")
    assert "not run" not in table
    assert "Stand-ins: river for lake; boxes for masks" in table
    assert re.search(r"\*\*oracle:\*\* same class +\| 3 +\| [\d.]+ ± .*\| 86.3 .*true class", table)
    assert Path("table.md").read_text("utf-8").strip() == table.strip()

    table = run(*command, *pool, "--masks", "masks", "--backgrounds", "places")
    assert "not run" not in table
    assert "Stand-ins: river for lake." in table

    assert "lake=pond" in run(*command, "--pool", "pool", "--stand-in", "lake=pond")
    shutil.move("pool/water", "pool/sea")
    assert "none of the pool's folders" in run(*command, "--pool", "pool")
