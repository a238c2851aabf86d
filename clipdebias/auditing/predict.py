"""The `predict` command: a saved classifier and new images in, a table out."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Unpack

import numpy as np

from clipdebias._utils.blocks import row_blocks
from clipdebias._utils.outputs import as_csv, csv_header, replacing, require_replaceable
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
        X, origin, missing = _embedded(classifier, rows, source, options)
        require_readable(missing.values(), skip_bad)
        is_read = ~np.isin(np.arange(len(rows)), list(missing))
        places = np.cumsum(is_read) - 1
        # In blocks, as a thousand classes make a thousand cells of text for each row.
        for block in row_blocks(len(rows), len(classifier.classes)):
            some = X[places[block][is_read[block]]]
            probabilities = classifier.proba_from_embeddings(some, encoder=origin)
            columns = _all_columns(classifier, rows.paths[block], some, probabilities)
            if missing:  # their rows stay, so that the table lines up with the input
                columns = {n: _with_gaps(cells, is_read[block]) for n, cells in columns.items()}
                reasons = [missing.get(row, "") for row in range(len(rows))[block]]
                columns |= {"path": rows.paths[block], "error": reasons}
            file.write(as_csv(columns, header=not block.start))
    return len(X), list(missing.values())


def prediction_columns(
    classifier: Classifier, paths: list[str], probabilities: np.ndarray
) -> dict[str, Iterable[object]]:
    """The start of the table of predictions, and of an audit's too."""
    labels = classifier.classes[probabilities.argmax(axis=1)]
    return {"path": paths, "label": labels, "probability": probabilities.max(axis=1).round(6)}


def _all_columns(
    classifier: Classifier, paths: list[str], X: np.ndarray, probabilities: np.ndarray
) -> dict[str, Iterable[object]]:
    flags = classifier.unfamiliar_from_embeddings(X)
    each = zip(classifier.classes, probabilities.round(6).T.tolist(), strict=True)
    return (
        prediction_columns(classifier, paths, probabilities)
        | {"unfamiliar": [""] * len(X) if flags is None else flags}
        | {f"probability_{name}": shares for name, shares in each}
    )


def _embedded(
    classifier: Classifier, rows: Rows, source: Path, options: Settings
) -> tuple[np.ndarray, Encoder | Description | None, dict[int, str]]:
    """The embeddings of the pictures that can be read, their origin, and why others cannot be."""
    if rows.embeddings is not None:
        return rows.embeddings, _origin(classifier, rows, source, options), {}
    encoder, images = classifier.load_encoder(**options), list(rows.images or [])
    try:
        return classifier.embed(images, encoder=encoder), classifier.encoder, {}
    except BadImageError:
        missing = encoder.try_images(images).missing
    good = [image for row, image in enumerate(images) if row not in missing]
    return classifier.embed(good, encoder=encoder), classifier.encoder, missing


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


def _with_gaps(cells: Iterable[object], is_read: np.ndarray) -> list[object]:
    found = iter(cells)
    return [next(found) if is_there else "" for is_there in is_read]


def _holds_predictions(file: Path) -> bool:
    """An audit's predictions.csv starts alike, and so may a table that the user added to."""
    header, ours = csv_header(file), ("probability", "unfamiliar", "error")
    return header[:3] == ["path", "label", "probability"] and all(
        n.startswith(ours) for n in header[3:]
    )
