"""Rendering the page: one file, with its pictures inside it and no script."""

import base64
import io
import warnings
from dataclasses import replace
from importlib.resources import files

import numpy as np
from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure
from PIL import Image

from clipdebias.auditing.examples import Examples
from clipdebias.auditing.findings import Findings
from clipdebias.metrics.groups import Group, GroupReport

_MOST_PLOTTED = 24


def render_page(findings: Findings, examples: list[Examples]) -> bytes:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["percent"] = lambda share: f"{share:.1%}"
    environment.filters["photo"] = lambda pixels: _jpeg(Image.fromarray(pixels))
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    # The groups that either classifier finds hardest, in their usual order.
    hardness = np.fmin(findings.before.accuracies, findings.after.accuracies)
    shown = np.sort(np.argsort(hardness)[:_MOST_PLOTTED])
    plots = [_plot(report, shown) for report in (findings.before, findings.after)]
    return template.render(f=findings, examples=examples, plots=plots, shown=len(shown)).encode(
        errors="replace"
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
    figure, png = Figure((6, 1 + 0.33 * len(shown)), layout="constrained"), io.BytesIO()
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
