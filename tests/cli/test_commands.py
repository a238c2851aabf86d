import json
import re
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from clipdebias import Classifier, Encoder


def test_the_demo_shows_a_bias_and_fixes_it(run):
    before, after = re.search(r"([\d.]+)% before, ([\d.]+)% after", run("demo")).groups()
    assert float(before) < 70
    assert float(after) > 90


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
    run("embed", photos[0], "--out", out, "--model", tiny_model)
    old = out.read_bytes()
    command = "embed", photos[0].parent, "--out", out, "--model", tiny_model
    assert re.match(r"Error: cannot read .*03\.jpg", run(*command))
    assert [file.read_bytes() for file in out.parent.iterdir()] == [old]

    assert "11 of 12" in run(*command, "--skip-bad")
    with np.load(out) as saved:
        assert len(saved["embeddings"]) == len(saved["paths"]) == 11
        assert saved["skipped_rows"].tolist() == [3]
        assert saved["skipped_paths"].tolist() == [str(photos[3])]


def test_help_and_import_load_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "clipdebias", "--help"]
    said = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "audit" in said.stdout
    assert not re.search(r"\| +(numpy|torch|pandas|rich)$", said.stderr, re.M)


def test_predict_names_every_bad_file_or_records_them(run, tiny, photos, tmp_path):
    classifier = Classifier(np.array(["x", "y"]), np.eye(2, 24), np.zeros(2), tiny.description())
    classifier.save(tmp_path / "c.npz")
    expected = classifier.predict(photos, encoder=tiny).tolist()
    (tmp_path / "t.csv").write_text("one,other\n" + "".join(f"{p},{photos[0]}\n" for p in photos))
    for row in 2, 9:
        photos[row].write_text("<html>")
        expected[row] = ""
    command = "predict", tmp_path / "c.npz", tmp_path / "t.csv", "--out", tmp_path / "p.csv"
    assert "--path" in run(*command)
    assert re.match(
        r"(?s)Error: 2 images .*--skip-bad.*02\.jpg.*09\.jpg", run(*command, "--path", "one")
    )
    assert not (tmp_path / "p.csv").exists()

    for _ in range(2):  # the second replaces the first
        said = run(*command, "--path", "one", "--skip-bad")
        assert re.match(r"(?s)Read 12 pictures from a table's 'one' column.*Wrote 10", said)
    table = pd.read_csv(tmp_path / "p.csv", keep_default_na=False)
    assert table["path"].tolist() == list(map(str, photos))
    assert table["label"].tolist() == expected
    assert np.flatnonzero(table["error"] != "").tolist() == [2, 9]


@pytest.mark.parametrize(
    "error", [MemoryError(), RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried")]
)
def test_the_reading_comes_before_encoding_and_no_memory_is_one_line(
    error, run, tiny_model, photos, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(Encoder, "try_images", Mock(side_effect=error))
    said = run("embed", photos[0].parent, "--out", tmp_path / "x.npz", "--model", tiny_model)
    assert re.fullmatch("Error: there is not enough memory.*", said)
    assert capsys.readouterr().out.startswith("Read 12 pictures from a folder, with no labels.\n")


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["cache"], 0, "embeddings.sqlite"),
        (["export", ".", "--out", "x.onnx"], 1, "Error: "),
        (["no"], 2, "Usage"),
    ],
)
def test_a_process_ends_with_its_status_and_all_of_its_output(arguments, status, said, tmp_path):
    command = [sys.executable, "-m", "clipdebias", *arguments]
    ended = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert ended.returncode == status
    assert said in (ended.stderr if status else ended.stdout)
