"""What `audit` returns, and the folder that it writes."""

import json
import os
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from clipdebias._utils.outputs import (
    as_csv,
    replacing,
    require_own_folder,
    require_readable_version,
)
from clipdebias.auditing.classifier import FILE_NAME, Classifier
from clipdebias.auditing.findings import Findings

FORMAT_VERSION = 1
_FORMAT = "clipdebias audit"


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """It prints as its verdict."""

    findings: Findings
    classifier: Classifier
    predictions: pd.DataFrame
    """The rows of predictions.csv, which docs/audit.md describes."""

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the report, the results, the classifier and the predictions."""
        from clipdebias.auditing.page import render_page

        folder = Path(folder)
        require_audit_folder(folder)
        results = {"format": _FORMAT, "format_version": FORMAT_VERSION} | self.findings.as_json()
        contents = {
            "report.html": render_page(self.findings),
            "predictions.csv": as_csv(self.predictions.to_dict("list")),
            "results.json": json.dumps(results, indent=2).encode(),
        }
        # No file is replaced until all are written. The last opened lands first, and marks the
        # folder as an audit's.
        with ExitStack() as stack:
            self.classifier.write(stack.enter_context(replacing(folder / FILE_NAME)))
            for name, content in contents.items():
                file = stack.enter_context(replacing(folder / name))
                file.write(content)
                file.flush()

    def __repr__(self) -> str:
        findings = self.findings
        return "\n".join([findings.headline, *findings.verdict(), *findings.notes])


def require_audit_folder(folder: Path) -> None:
    """Refuse a folder that is neither empty nor an audit's."""
    try:
        results = json.loads((folder / "results.json").read_bytes())
    except (OSError, ValueError):
        results = None
    is_ours = isinstance(results, dict) and results.get("format") == _FORMAT
    require_own_folder(folder, is_ours, "an audit's")
    if is_ours:
        require_readable_version(folder, results["format_version"], FORMAT_VERSION)
