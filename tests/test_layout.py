"""The package is laid out as docs/contributing.md says, and docs/api.md lists its names."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import clipdebias
from clipdebias import demonstrations, metrics, probes, projection

ROOT = Path(__file__).parents[1]
ORDER = """_utils projection metrics search probes demonstrations encoding io datasets discovery
auditing studies cli __main__"""
PROBES_ORDER = "docstrings base prompts selection streamed linear dfr debiased prompted trained"


def imported_parts(file, package):
    """The parts of `package` that a file imports, wherever and however it does so."""
    modules = []
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            modules += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
    inside = (m.removeprefix(f"{package}.") for m in modules if m.startswith(f"{package}."))
    return {module.split(".")[0] for module in inside} - {"__version__"}


@pytest.mark.parametrize(
    ("package", "order"),
    [("clipdebias", ORDER.split()), ("clipdebias.probes", PROBES_ORDER.split())],
)
def test_imports_point_one_way(package, order):
    folder = ROOT.joinpath(*package.split("."))
    for file in folder.rglob("*.py"):
        part = file.relative_to(folder).parts[0].removesuffix(".py")
        if part != "__init__":
            assert imported_parts(file, package) <= set(order[: order.index(part) + 1]), file


def test_the_folders_of_the_tests_mirror_the_package():
    def folders(root, pattern):
        return {file.parent.relative_to(ROOT / root) for file in (ROOT / root).rglob(pattern)}

    parts, tested = folders("clipdebias", "*.py"), folders("tests", "test_*.py")
    assert tested <= parts
    assert {p for p in parts if len(p.parts) == 1 or p.parent.name == "probes"} <= tested


def test_a_head_is_reached_from_the_top_and_needs_torch_only_if_it_trains():
    script = """import sys, clipdebias
clipdebias.probes.DebiasedProbe, clipdebias.probes.TIE
print("torch" in sys.modules, clipdebias.probes.JTT.__name__)"""
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT)
    assert said.stdout.split() == ["False", "JTT"], said.stderr


def test_every_public_name_exists_and_is_in_the_reference():
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    for package in clipdebias, demonstrations, metrics, probes, projection:
        for name in package.__all__:
            assert getattr(package, name).__doc__
            assert re.search(rf"[`.]{name}\b", reference), name
