"""The README, the examples and the notebooks run as they are written."""

import os
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_readme_example_runs(tmp_path, capsys):
    script = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1]
    assert len([line for line in script.splitlines() if line]) <= 10
    (tmp_path / "example.py").write_text(script, "utf-8")
    runpy.run_path(str(tmp_path / "example.py"))
    before, after = re.findall(r"Worst group: .*, ([\d.]+)%", capsys.readouterr().out)
    assert float(after) > float(before) + 15


def test_the_python_guide_runs(tmp_path, capsys):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.S)
    (tmp_path / "guide.py").write_text("".join(blocks), "utf-8")
    assert runpy.run_path(str(tmp_path / "guide.py"))["probabilities"].shape == (120, 2)
    before, after = re.findall(r"^(\d+)%", capsys.readouterr().out, re.M)
    assert int(after) > int(before)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda file: file.stem)
def test_an_example_runs(script, capsys):
    runpy.run_path(str(script))
    assert capsys.readouterr().out


@pytest.mark.parametrize("file", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda file: file.stem)
def test_a_notebook_runs_and_draws(file, monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    monkeypatch.delenv("MPLBACKEND")
    notebook = nbformat.read(file, as_version=4)
    committed = count_plots(notebook)
    nbclient.execute(notebook, record_timing=False)
    if os.environ.get("CLIPDEBIAS_SAVE_NOTEBOOKS"):
        for cell in filter(lambda cell: cell.cell_type == "code", notebook.cells):
            cell.outputs = [out for out in cell.outputs if out.get("name") != "stderr"]
        nbformat.write(notebook, file)
        committed = count_plots(notebook)
    assert count_plots(notebook) == committed >= 2
    # Only this one shows its pictures, which are drawn, and no dataset's.
    assert ("image/jpeg" in file.read_text("utf-8")) == ("unnamed" in file.stem)


def count_plots(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return sum("image/png" in output.get("data", {}) for output in outputs)
