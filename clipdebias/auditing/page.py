"""Rendering the page: one file, with its pictures inside it and no script."""

import base64
import io
import warnings
from dataclasses import replace

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure
from PIL import Image

from clipdebias.auditing.examples import LISTED, Examples
from clipdebias.auditing.findings import Findings
from clipdebias.discovery.shortcut import listed
from clipdebias.metrics.groups import Group, GroupReport

_MOST_PLOTTED = 24


def render_page(findings: Findings, examples: Examples, is_whole: bool = True) -> str:
    """A whole document, or a part of one for a notebook."""
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["percent"] = lambda share: f"{share:.0%}"
    environment.filters["thousands"] = lambda count: f"{count:,}"
    environment.filters["photo"] = lambda pixels: _jpeg(Image.fromarray(pixels))
    environment.filters["listed"] = listed
    compared = (findings.model or findings.methods[0]).report, findings.after
    # The groups that either classifier finds hardest, in their usual order.
    hardness = np.fmin(*(report.accuracies for report in compared))
    shown = np.sort(np.argsort(hardness)[:_MOST_PLOTTED])
    return environment.get_template("page.html" if is_whole else "report.html").render(
        f=findings,
        examples=examples,
        plots=[_plot(report, shown) for report in compared],
        plotted=len(shown),
        most=LISTED,
        is_saved=is_whole,
    )


def _plot(report: GroupReport, shown: np.ndarray) -> str:
    pairs = (report.groups[index] for index in shown)
    groups: list[Group] = [
        (_shortened(str(label)), _shortened(str(value))) for label, value in pairs
    ]
    part = replace(
        report, groups=groups, counts=report.counts[shown], correct=report.correct[shown]
    )
    # A bare Figure, so that the user's pyplot backend and open figures are left alone.
    figure, png = Figure((5.2, 1 + 0.33 * len(shown)), layout="constrained"), io.BytesIO()
    part.plot(figure.subplots())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the table beside it shows any script
        figure.savefig(png, format="png", dpi=140, metadata={"Software": None})
    return _data_url("png", png)


def _shortened(name: str) -> str:
    return name if len(name) <= 28 else f"{name[:13]}…{name[-13:]}"


def _jpeg(image: Image.Image) -> str:
    image.save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return _data_url("jpeg", jpeg)


def _data_url(kind: str, content: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
