"""One row of a study, and Markdown tables of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from clipdebias.metrics import GroupReport


@dataclass(frozen=True)
class Result:
    """A method's report for each draw, with the labels that it used. No reports: not run."""

    method: str
    k: int | None
    reports: Sequence[GroupReport]
    fit: str
    select: str
    oracle: str | None = None  # the true fact about each test image that predicting needs

    @property
    def worst(self) -> float:
        return float(np.mean([report.worst for report in self.reports]))

    def cells(self, **more: str) -> dict[str, str]:
        """The row as text, with accuracies in percent. `more` goes before the labels used."""
        reports = self.reports
        intervals = np.array([report.worst_interval for report in reports]).reshape(-1, 2)
        return {
            "Method": f"**oracle:** {self.method}" if self.oracle else self.method,
            "k": str(self.k or ""),
            "Worst group": percent([report.worst for report in reports]) or "not run",
            "95% interval": "-".join(f"{100 * end.mean():.0f}" for end in intervals.T if reports),
            "Weighted avg": percent([report.weighted_average for report in reports], spread=False),
            "Plain avg": percent([report.plain_average for report in reports], spread=False),
            **more,
            "Fit": self.fit,
            "Select": self.select,
            "Predict": f"true {self.oracle}" if self.oracle else "none",
        }


def percent(shares: Iterable[float], spread: bool = True) -> str:
    """Their mean, and their standard deviation if they differ."""
    values = 100 * np.array(list(shares), float)
    if not len(values):
        return ""
    varies = spread and np.ptp(values) > 0
    return f"{values.mean():.1f}" + (f" ± {values.std(ddof=1):.1f}" if varies else "")


def paired_gain(shares: Iterable[float], baseline: Iterable[float]) -> str:
    """Their mean difference in points, with its 95% interval over the runs if there are several."""
    gains = 100 * (np.array(list(shares)) - np.array(list(baseline)))
    if np.ptp(gains) == 0:
        return f"{gains.mean():+.1f}"
    low, high = stats.ttest_1samp(gains, 0).confidence_interval()
    return f"{gains.mean():+.1f} ({low:+.1f} to {high:+.1f})"


def markdown_table(rows: Sequence[Mapping[str, str]]) -> str:
    """Padded, so that it also reads as a table in a terminal. An empty column is left out."""
    names = [name for name in rows[0] if any(row[name] for row in rows)]
    widths = {name: max(3, len(name), *(len(row[name]) for row in rows)) for name in names}
    header = {name: name for name in widths}
    rule = {name: "-" * width for name, width in widths.items()}
    return "\n".join(
        "| " + " | ".join(row[name].ljust(width) for name, width in widths.items()) + " |"
        for row in (header, rule, *rows)
    )


def frame_rows(frame: pd.DataFrame, index: str) -> list[dict[str, str]]:
    """A DataFrame as the rows of a table."""

    def text(value: object) -> str:
        if isinstance(value, tuple):
            return " / ".join(map(str, value))
        return f"{value:.3f}" if isinstance(value, float) else str(value)

    records = zip(frame.index, frame.to_dict("records"), strict=True)
    return [{index: text(key)} | {str(n): text(v) for n, v in row.items()} for key, row in records]


def section(title: str, rows: Sequence[Mapping[str, str]], *notes: str) -> str:
    bullets = "".join(f"- {note}\n" for note in notes)
    return f"## {title}\n\n{markdown_table(rows)}\n\n{bullets}".rstrip() + "\n"
