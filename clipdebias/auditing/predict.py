"""The `predict` command: a saved classifier and new images in, a table out."""

from pathlib import Path
from typing import Any

import numpy as np

from clipdebias._utils.outputs import as_csv, replacing
from clipdebias.auditing.classifier import Classifier
from clipdebias.io.inputs import plan_jobs
from clipdebias.io.opening import holds_embeddings, load_embeddings


def predict_to_file(classifier: Classifier, source: Path, out: Path, **options: Any) -> int:
    """Write each image's path, label and probability; return how many. Options are `Encoder`'s."""
    if out.exists() and out.samefile(source):
        raise ValueError(f"{out} is the input; choose another file to write")
    with replacing(out) as file:
        if holds_embeddings(source):
            paths, probabilities = _from_embeddings(classifier, source, options)
        else:
            encoder, paths, parts = classifier.load_encoder(**options), [], []
            for sources, records in (b for job in plan_jobs(source) for b in job.batches()):
                paths += [record["path"] for record in records]
                parts.append(classifier.predict_proba(sources, encoder=encoder))
            probabilities = np.concatenate(parts)
        file.write(as_csv(prediction_columns(classifier, paths, probabilities)))
    return len(paths)


def prediction_columns(
    classifier: Classifier, paths: list[str], probabilities: np.ndarray
) -> dict[str, Any]:
    labels = classifier.classes[probabilities.argmax(axis=1)]
    return {"path": paths, "label": labels, "probability": probabilities.max(axis=1).round(6)}


def _from_embeddings(
    classifier: Classifier, source: Path, options: dict[str, Any]
) -> tuple[list[str], np.ndarray]:
    if classifier.features != "whole":
        raise ValueError(
            f"this classifier looks at each image's subject, which {source} does not hold; "
            "give the images instead"
        )
    stored = load_embeddings(source)
    origin: Any = stored.encoder
    if origin is None and "model" in options:  # the user vouches for another program's output
        origin = classifier.load_encoder(**options)
    elif origin is None and classifier.encoder is not None:
        raise ValueError(f"{source} does not record its encoder; name it with --model")
    return stored.paths, classifier.proba_from_embeddings(stored.embeddings, encoder=origin)
