import json
import re
import subprocess
import sys

import numpy as np


def test_the_demo_shows_a_bias_and_fixes_it(run):
    before, after = re.search(r"([\d.]+)% before, ([\d.]+)% after", run("demo")).groups()
    assert float(before) < 80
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
    out.write_text("old")
    command = "embed", photos[0].parent, "--out", out, "--model", tiny_model
    assert re.match(r"Error: cannot read .*03\.jpg", run(*command))
    assert [file.read_text() for file in out.parent.iterdir()] == ["old"]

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
