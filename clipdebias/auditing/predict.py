"""The `predict` command: a saved classifier and new images in, a table out."""

import csv
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Unpack

import numpy as np

from clipdebias._utils.outputs import as_csv, replacing, require_replaceable
from clipdebias.auditing.classifier import Classifier
from clipdebias.encoding.encoder import Encoder, Settings
from clipdebias.encoding.provenance import Description
from clipdebias.encoding.sources import BadImageError
from clipdebias.io.bad_files import require_readable
from clipdebias.io.reading import read_rows
from clipdebias.io.rows import Rows


def predict_to_file(
    classifier: Classifier,
    source: Path,
    out: Path,
    *,
    path: str | None = None,
    skip_bad: bool = False,
    on_reading: Callable[[str], object] = print,
    **options: Unpack[Settings],
) -> tuple[int, list[str]]:
    """Write a row for each image; return how many have a label, and why the others have none."""
    require_replaceable(out, _holds_predictions, "a table that `predict` wrote", [source])
    rows = read_rows(source, path=path, skip_bad=skip_bad)
    on_reading(rows.reading)
    with replacing(out) as file:
        missing: dict[int, str] = {}
        if rows.embeddings is not None:
            origin = _origin(classifier, rows, source, options)
            probabilities = classifier.proba_from_embeddings(rows.embeddings, encoder=origin)
        else:
            probabilities, missing = _from_images(classifier, rows, options)
            require_readable(missing.values(), skip_bad)
        read = [name for row, name in enumerate(rows.paths) if row not in missing]
        columns = prediction_columns(classifier, read, probabilities)
        if missing:  # their rows stay, so that the table lines up with the input
            columns = {name: _with_gaps(cells, rows, missing) for name, cells in columns.items()}
            reasons = [missing.get(row, "") for row in range(len(rows))]
            columns |= {"path": rows.paths, "error": reasons}
        file.write(as_csv(columns))
    return len(read), list(missing.values())


def prediction_columns(
    classifier: Classifier, paths: list[str], probabilities: np.ndarray
) -> dict[str, Iterable[object]]:
    """The table of predictions, with which an audit's starts too."""
    labels = classifier.classes[probabilities.argmax(axis=1)]
    return {"path": paths, "label": labels, "probability": probabilities.max(axis=1).round(6)}


def _from_images(
    classifier: Classifier, rows: Rows, options: Settings
) -> tuple[np.ndarray, dict[int, str]]:
    """The probabilities of the pictures that can be read, and why the others cannot."""
    encoder, images = classifier.load_encoder(**options), list(rows.images or [])
    try:
        return classifier.predict_proba(images, encoder=encoder), {}
    except BadImageError:
        missing = encoder.try_images(images).missing
    good = [image for row, image in enumerate(images) if row not in missing]
    return classifier.predict_proba(good, encoder=encoder), missing


def _origin(
    classifier: Classifier, rows: Rows, source: Path, options: Settings
) -> Encoder | Description | None:
    """What made these stored embeddings."""
    if not classifier.reads_whole_images:
        raise ValueError(
            f"this classifier looks at each image's subject, which {source} does not hold; "
            "give the images instead"
        )
    if rows.encoder is None and "model" in options:  # the user vouches for another program's output
        return classifier.load_encoder(**options)
    if rows.encoder is None and classifier.encoder is not None:
        raise ValueError(f"{source} does not record its encoder; name it with --model")
    return rows.encoder


def _with_gaps(cells: Iterable[object], rows: Rows, missing: dict[int, str]) -> list[object]:
    found = iter(cells)
    return ["" if row in missing else next(found) for row in range(len(rows))]


def _holds_predictions(file: Path) -> bool:
    """An audit's predictions.csv starts alike, and so may a table that the user added to."""
    with open(file, encoding="utf-8", errors="replace", newline="") as stream:
        header = next(csv.reader([stream.readline(1 << 17).replace("\0", "")]))
    ours = ("probability", "unfamiliar", "error")
    return header[:3] == ["path", "label", "probability"] and all(
        n.startswith(ours) for n in header[3:]
    )
