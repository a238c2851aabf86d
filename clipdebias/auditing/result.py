"""What `audit` returns, and the folder that it writes."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from clipdebias._utils.outputs import (
    as_csv,
    csv_header,
    replacing,
    require_own_folder,
    require_readable_version,
    require_replaceable,
)
from clipdebias.auditing.advice import HEADERS
from clipdebias.auditing.classifier import BOTH, FILE_NAME, Classifier
from clipdebias.auditing.examples import Examples, examples_of
from clipdebias.auditing.familiarity import fit_familiarity
from clipdebias.auditing.findings import Findings
from clipdebias.auditing.heads import PLAIN, Head, groups_of
from clipdebias.auditing.measuring import group_names
from clipdebias.auditing.predict import prediction_columns
from clipdebias.auditing.preparation import Prepared
from clipdebias.discovery.folds import NEVER_SEEN, apply_head
from clipdebias.discovery.search import Discovery
from clipdebias.discovery.shortcut import Shortcut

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
    examples: Examples
    """The pictures that the report shows."""

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the report, the results, the classifier, the predictions and the lists."""
        from clipdebias.auditing.page import render_page

        folder = Path(folder)
        require_audit_folder(folder)
        results = {"format": _FORMAT, "format_version": FORMAT_VERSION} | self.findings.as_json()
        tables = {"predictions.csv": self.predictions} | self.findings.advice.files()
        contents = {
            "report.html": render_page(self.findings, self.examples).encode(errors="replace"),
            **{name: as_csv(table.to_dict("list")) for name, table in tables.items()},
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

    def _repr_html_(self) -> str:
        from clipdebias.auditing.page import render_page

        return render_page(self.findings, self.examples, is_whole=False)


def assemble(
    data: Prepared,
    found: Discovery,
    heads: Mapping[str, Head],
    classifier: Classifier,
    findings: Findings,
) -> Audit:
    rows, names = data.rows, data.clues.names
    chosen, plain = (heads[name] for name in (findings.chosen.name, PLAIN))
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
    return Audit(
        findings, classifier, predictions, rows.reading, examples_of(data, findings, found.rows)
    )


def deployable(
    head: Head, data: Prepared, shortcuts: Sequence[Shortcut], folds: np.ndarray
) -> Classifier:
    clues, whole_only = data.clues, head.whole_only
    _, groups = groups_of(clues, shortcuts, folds != NEVER_SEEN)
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
        familiarity=fit_familiarity(clues.whole, clues.classes, groups, folds),
    )


def require_audit_folder(folder: Path, source: object = None) -> None:
    """Refuse a folder that is neither empty nor an audit's, or where a file would be lost."""
    try:
        results = json.loads((folder / "results.json").read_bytes())
    except OSError, ValueError:
        results = None
    is_ours = isinstance(results, dict) and results.get("format") == _FORMAT
    require_own_folder(folder, is_ours, "an audit's")
    if is_ours:
        require_readable_version(folder, results["format_version"], FORMAT_VERSION)
    inputs = [Path(source)] if isinstance(source, str | os.PathLike) else []
    for name in "predictions", *HEADERS:
        require_replaceable(folder / f"{name}.csv", _is_as_written, "as an audit wrote it", inputs)


def _is_as_written(file: Path) -> bool:
    """The lists are there to be worked through, so one may have gained the user's own columns."""
    return file.stem not in HEADERS or csv_header(file) == HEADERS[file.stem]
