"""`audit`: read, encode, find, fit, measure, write."""

import os
import platform
import warnings
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from clipdebias import __version__
from clipdebias.auditing.advice import advise
from clipdebias.auditing.copies import duplicate_clusters
from clipdebias.auditing.heads import BLEND, PLAIN, fit_heads, method_named
from clipdebias.auditing.measuring import measure
from clipdebias.auditing.own_model import Examined, examine_model
from clipdebias.auditing.preparation import Encoding, Prepared, is_learnt
from clipdebias.auditing.result import Audit, assemble, deployable, require_audit_folder
from clipdebias.discovery.finding import as_names
from clipdebias.discovery.folds import Logistic, draw_folds
from clipdebias.discovery.search import discover
from clipdebias.encoding.encoder import Encoder, Settings
from clipdebias.io.labelling import Column
from clipdebias.io.layouts import Input
from clipdebias.io.predictions import Predictions
from clipdebias.io.reading import Attributes, Embeddings, read_rows

_LIBRARIES = ("numpy", "scikit-learn", "torch", "open_clip_torch", "pillow", "faiss-cpu")


def audit(
    data: Input,
    out: str | os.PathLike[str] | None = None,
    *,
    label: Column | None = None,
    attribute: Attributes | None = None,
    split: Column | None = None,
    path: str | None = None,
    predictions: Predictions | None = None,
    subject: str | None = None,
    shortcut: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    method: str = BLEND,
    embeddings: Embeddings | None = None,
    encoder: Encoder | Settings | None = None,
    skip_bad: bool = False,
    sample: int | None = None,
    seed: int = 0,
    on_reading: Callable[[str], object] | None = None,
    on_provisional: Callable[[Audit], object] | None = print,
) -> Audit:
    """Find and name the shortcuts in labelled images, and fit a classifier that ignores them.

    Parameters
    ----------
    data : path, DataFrame, list or array
        A folder or table in any layout of docs/input.md; a list of paths or PIL images; or
        embeddings, stored or as an array.
    out : path, optional
        A folder for the report, the results and the classifier.
    label, split : str or array_like, optional
        A column's name, or a value for each row. Columns with the usual names are found unasked.
    attribute : str, list of str, array_like or mapping, optional
        Columns, or values, to report groups by. Every other column is a suspect too.
    path : str, optional
        The column that names or holds the images.
    predictions : str, array_like or mapping, optional
        Your own model's answers, which makes the verdict one on that model. Give a column's name
        or a label for each row; or probabilities, by class name or in the classes' sorted order.
    subject : str, optional
        A noun for what every class is, such as "bird". By default it is guessed.
    shortcut : str or sequence of str
        Prompts for one more suspect's values, such as "a photo of a man", "a photo of a woman".
    ignore : str or sequence of str
        Names of suspects to drop.
    method : str, default "blend"
        The head to save. docs/audit.md lists them.
    embeddings : path or array, optional
        Ready embeddings for a folder or a table: an array in its order, or stored ones.
    encoder : Encoder or dict, optional
        An encoder or its options. By default `Encoder(precision="fast")`, or what stored
        embeddings record.
    skip_bad : bool, default False
        Whether to go on past unreadable images, and list them in the results.
    sample : int, optional
        Audit only this many images, drawn from every class and split.
    seed : int, default 0
        Seeds the folds, and the samples of a large input.
    on_reading : callable, optional
        Is told how the input was read, before any encoding. The result's `reading` says the same.
    on_provisional : callable or None, default print
        If encoding will take minutes, this first gets the `Audit` of a sample.

    Returns
    -------
    Audit
        With `findings`, `classifier`, `predictions` and `save`. It prints as its verdict.

    Examples
    --------
    >>> from clipdebias import audit
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> X, y, place = shortcut_rows(1000, 0.9)
    >>> findings = audit(X, label=y, attribute={"place": place}).findings
    >>> findings.headline
    'A shortcut was found: place.'
    >>> findings.after.worst > findings.before.worst + 0.2
    True
    """
    method, prompts, ignored = method_named(method), as_names(shortcut), as_names(ignore)
    if out is not None:
        require_audit_folder(Path(out), data)
    given: dict[str, Any] = {"label": label, "attribute": attribute, "split": split}
    given |= {"path": path, "embeddings": embeddings, "predictions": predictions}
    options = {"shortcut": prompts, "ignore": ignored, "method": method, "seed": seed}

    def examined(ready: Prepared) -> Audit:
        settings = _settings({"data": data} | given, ready) | options | {"sample": sample}
        return _examine(ready, ignored, method, seed, settings)

    rows = read_rows(data, needs_labels=True, skip_bad=skip_bad, **given)
    (on_reading or _warn_of_doubts)(rows.reading)

    encoding = Encoding.of(rows, encoder or {}, subject, prompts, seed)
    on_sample = (lambda some: on_provisional(examined(some))) if on_provisional else None
    result = examined(encoding.run(sample, skip_bad, on_sample))

    if out is not None:
        result.save(out)
    return result


def _examine(
    ready: Prepared, ignored: Sequence[str], method: str, seed: int, settings: dict[str, object]
) -> Audit:
    """Find, fit and measure."""
    clues, labelled = ready.clues, ready.rows.take(ready.labelled)

    clusters = duplicate_clusters(ready.whole, ready.thumbnails)[ready.labelled]
    folds = draw_folds(clues.classes, clusters, is_learnt(labelled), seed)
    logistic = Logistic(clues.whole, clues.classes, folds, seed)
    plain = logistic.plain(None if method == PLAIN else labelled.split)
    in_data = discover(clues, plain.scores, folds, ignored, seed)
    model = examine_model(labelled, clues, plain.scores, clusters, ignored, seed)

    heads = fit_heads(clues, logistic, plain, in_data.to_remove, method, seed)
    classifier = deployable(heads[method], ready, in_data.to_remove, folds)

    leaning = model or Examined(clues, in_data, plain.scores)
    advice = advise(labelled, leaning, heads, clusters)
    findings = measure(ready, in_data, leaning, heads, method, advice, settings)
    return assemble(ready, leaning.found, heads, classifier, findings)


def _warn_of_doubts(reading: str) -> None:
    for note in reading.splitlines()[2:]:
        warnings.warn(note.removeprefix("Note: "), stacklevel=3)


def _settings(inputs: dict[str, object], ready: Prepared) -> dict[str, object]:
    """What it takes to repeat the run."""
    versions = {"clipdebias": __version__, "python": platform.python_version()}
    return {name: _recorded(given) for name, given in inputs.items()} | {
        "subject": ready.subject,
        "encoder": ready.encoder.description() if ready.encoder else None,
        "versions": versions | {name: version(name) for name in _LIBRARIES},
    }


def _recorded(argument: object) -> str | list[str] | None:
    if isinstance(argument, str | os.PathLike):
        return os.fspath(argument)
    if (
        isinstance(argument, list)
        and len(argument) < 50
        and all(isinstance(a, str) for a in argument)
    ):
        return argument
    return None if argument is None else f"a given {type(argument).__name__}"
