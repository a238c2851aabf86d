"""The package is laid out as docs/contributing.md says, and docs/api.md lists its names."""

import re
from pathlib import Path

import clipdebias
from clipdebias import demonstrations, metrics, probes, projection

ROOT = Path(__file__).parents[1]
ORDER = """_utils projection metrics search probes demonstrations encoding io datasets discovery
auditing studies cli __main__"""


def test_imports_point_one_way():
    order = ORDER.split()
    for file in (ROOT / "clipdebias").rglob("*.py"):
        part = file.relative_to(ROOT / "clipdebias").parts[0].removesuffix(".py")
        imported = re.findall(r"from clipdebias\.(\w+)", file.read_text("utf-8"))
        if part != "__init__":
            assert set(imported) <= set(order[: order.index(part) + 1]), file


def test_every_public_name_exists_and_is_in_the_reference():
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    for package in clipdebias, demonstrations, metrics, probes, projection:
        for name in package.__all__:
            assert getattr(package, name).__doc__
            assert re.search(rf"[`.]{name}\b", reference), name
