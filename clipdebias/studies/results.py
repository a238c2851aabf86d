"""One row of a study, and a Markdown table of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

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

    def cells(self) -> dict[str, str]:
        """The row as text, with accuracies in percent."""
        worst = weighted = plain = ""
        if self.reports:
            worst = f"{100 * self.worst:.1f}"
            if len(self.reports) > 1:
                worst += f" ± {100 * np.std([report.worst for report in self.reports], ddof=1):.1f}"
            weighted = f"{100 * np.mean([r.weighted_average for r in self.reports]):.1f}"
            plain = f"{100 * np.mean([r.plain_average for r in self.reports]):.1f}"
        return {
            "Method": f"**oracle:** {self.method}" if self.oracle else self.method,
            "k": str(self.k or ""),
            "Worst group": worst or "not run",
            "Weighted avg": weighted,
            "Plain avg": plain,
            "Fit": self.fit,
            "Select": self.select,
            "Predict": f"true {self.oracle}" if self.oracle else "none",
        }


def markdown_table(rows: Sequence[Mapping[str, str]]) -> str:
    """Padded, so that it also reads as a table in a terminal."""
    widths = {name: max(3, len(name), *(len(row[name]) for row in rows)) for name in rows[0]}
    header = {name: name for name in widths}
    rule = {name: "-" * width for name, width in widths.items()}
    return "\n".join(
        "| " + " | ".join(row[name].ljust(width) for name, width in widths.items()) + " |"
        for row in (header, rule, *rows)
    )
