"""What `audit` returns, and the folder that it writes."""

import json
import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from clipdebias._utils.outputs import (
    as_csv,
    replacing,
    require_own_folder,
    require_readable_version,
)
from clipdebias.auditing.classifier import BOTH, FILE_NAME, Classifier
from clipdebias.auditing.examples import Examples, examples_of
from clipdebias.auditing.findings import Findings
from clipdebias.auditing.heads import PLAIN, Head
from clipdebias.auditing.measuring import group_names
from clipdebias.auditing.predict import prediction_columns
from clipdebias.auditing.preparation import Prepared
from clipdebias.discovery.folds import apply_head
from clipdebias.discovery.judging import Discovery

FORMAT_VERSION = 2
_FORMAT = "clipdebias audit"


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """It prints as its verdict."""

    findings: Findings
    classifier: Classifier
    predictions: pd.DataFrame
    """The rows of predictions.csv, which docs/audit.md describes."""
    reading: str
    """How the input was read."""
    examples: list[Examples]
    """The pictures that the report shows."""

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the report, the results, the classifier and the predictions."""
        from clipdebias.auditing.page import render_page

        folder = Path(folder)
        require_audit_folder(folder)
        results = {"format": _FORMAT, "format_version": FORMAT_VERSION} | self.findings.as_json()
        contents = {
            "report.html": render_page(self.findings, self.examples),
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
        return "\n".join(self.findings.summary())


def assemble(
    data: Prepared, found: Discovery, heads: Mapping[str, Head], findings: Findings
) -> Audit:
    rows, names = data.rows, data.clues.names
    chosen, plain = (heads[name] for name in (findings.chosen.name, PLAIN))
    classifier = _deployable(chosen, data)
    X = classifier.features_of(data.parts) if data.parts else data.whole
    probabilities = classifier.proba_from_embeddings(X, encoder=classifier.encoder)

    def spread(cells: np.ndarray) -> np.ndarray:
        """From the labelled rows to all."""
        column = np.full(len(rows), "", object)
        column[data.labelled] = cells
        return column

    columns = prediction_columns(classifier, rows.paths, probabilities) | {
        "plain_label": names[apply_head(plain.linear, data.whole).argmax(axis=1)],
        "truth": rows.label,
        "group": spread(group_names(found, len(data.labelled))),
        "split": np.full(len(rows), "train") if rows.split is None else rows.split,
        "held_out_label": spread(names[chosen.answers]),
        "held_out_plain_label": spread(names[plain.answers]),
    }
    for one in findings.shortcuts:
        columns[f"shortcut: {one.name}"] = spread(np.array([*one.levels, ""], object)[one.values])
    # Objects, as the string type of pandas cannot hold every file name.
    predictions = pd.DataFrame(columns, dtype=object).astype({"probability": float})
    return Audit(findings, classifier, predictions, rows.reading, examples_of(data, findings))


def _deployable(head: Head, data: Prepared) -> Classifier:
    whole_only = head.whole_only
    return Classifier(
        data.clues.names,
        weights=head.linear[:, :-1].astype(float),
        intercepts=head.linear[:, -1].astype(float),
        encoder=data.encoder.description() if data.encoder else None,
        features="whole" if whole_only is None else BOTH,
        subject=None if whole_only is None else data.subject,
        normalize=data.encoder is not None,
        method=head.name,
        whole_only=whole_only,
    )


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
