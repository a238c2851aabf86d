"""From any input to one table of rows."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from clipdebias._utils.arrays import as_matrix, require_finite
from clipdebias.io import classes
from clipdebias.io.account import account
from clipdebias.io.cells import Columns, given_cells, one_spelling, spelling_key
from clipdebias.io.given_splits import split_in_folders
from clipdebias.io.labelling import Column, Labelling, label_rows
from clipdebias.io.layouts import Input, list_input
from clipdebias.io.listing import Listing
from clipdebias.io.opening import load_embeddings
from clipdebias.io.predictions import Predictions, find_answers
from clipdebias.io.rows import Rows
from clipdebias.io.stored import StoredEmbeddings, unnamed
from clipdebias.io.tables import is_frame

type Attributes = Column | Sequence[str] | Mapping[str, ArrayLike]
type Embeddings = str | os.PathLike[str] | ArrayLike


def load_labelled(
    source: Input,
    label: Column | None = None,
    attribute: Attributes | None = None,
    split: Column | None = None,
    embeddings: Embeddings | None = None,
    *,
    path: str | None = None,
) -> Rows:
    """Read a dataset's pictures, labels and splits, from the layout that it comes in.

    No picture is decoded. Anything that is left out or doubtful gets a warning.

    Parameters
    ----------
    source : path, DataFrame, list or array
        A folder, a table, Parquet or tar files with the pictures inside, a list of paths or PIL
        images, or embeddings, stored or as an array. docs/input.md has every layout.
    label, split : str or array_like, optional
        A column's name, or a value for each row. By default they are looked for.
    attribute : str, list of str, array_like or dict, optional
        Suspects for a shortcut: one or more columns' names, a value for each row, or a dictionary
        of such values by name.
    embeddings : path or array_like, optional
        The pictures' embeddings: stored ones, which are matched by path, or an array in row order.
    path : str, optional
        The column that names or holds the pictures. By default it is looked for.

    Returns
    -------
    Rows
        With `paths`, `images`, `label`, `attribute`, `split` and the other `columns`. Print it to
        see how the input was read.

    Examples
    --------
    >>> from pathlib import Path
    >>> from PIL import Image
    >>> from clipdebias import load_labelled
    >>> for name in "train/cat", "train/dog", "test/cat":
    ...     Path("pets", name).mkdir(parents=True)
    ...     Image.new("RGB", (8, 8)).save(f"pets/{name}/1.png")
    >>> load_labelled("pets")
    Read 3 pictures from a folder, with labels from folders.
    2 classes: cat 2, dog 1. Splits: train 2, test 1.
    """
    listing = list_for(source, path, label, split, attribute, embeddings is None, True)
    rows = rows_of(listing, label, split, attribute, embeddings, needs_labels=True)
    for warning in listing.warnings:
        warnings.warn(warning, stacklevel=2)
    return rows


def read_rows(
    source: Input,
    *,
    path: str | None = None,
    label: Column | None = None,
    split: Column | None = None,
    attribute: Attributes | None = None,
    embeddings: Embeddings | None = None,
    predictions: Predictions | None = None,
    needs_labels: bool = False,
    skip_bad: bool = False,
) -> Rows:
    """`load_labelled` for the commands, which print `reading` in place of warnings.

    Unless it `needs_labels`, every row is kept, and labels that cannot be read are only mentioned.
    With `skip_bad`, a missing file is left for the encoder to report.
    """
    needs_files = embeddings is None and not skip_bad
    listing = list_for(source, path, label, split, attribute, needs_files, needs_labels)
    given = label, split, attribute, embeddings, predictions
    return rows_of(listing, *given, needs_labels=needs_labels)


def list_for(
    source: Input,
    path: str | None,
    label: Column | None,
    split: Column | None,
    attribute: Attributes | None,
    needs_files: bool,
    needs_labels: bool,
) -> Listing:
    """The first step of `read_rows`: the cells as they were written."""
    given = [label, split, *_possible_names(attribute)]
    expected = [name for name in given if isinstance(name, str) and not classes.is_derived(name)]
    return list_input(source, path, expected, needs_files=needs_files, needs_labels=needs_labels)


def rows_of(
    listing: Listing,
    label: Column | None = None,
    split: Column | None = None,
    attribute: Attributes | None = None,
    embeddings: Embeddings | None = None,
    predictions: Predictions | None = None,
    *,
    needs_labels: bool = False,
) -> Rows:
    """The second step of `read_rows`: what the cells mean."""
    named = _attributes(listing, attribute)
    answers = None if predictions is None else find_answers(listing, predictions)
    taken = {*named, *(answers.columns if answers else ())}
    others = {name: cells for name, cells in listing.table.columns.items() if name not in taken}
    stored = listing.stored if embeddings is None else _matched(listing, embeddings)
    if stored is not None:
        require_finite(stored.embeddings, "the embeddings")
    try:
        found = label_rows(listing, others, label, split)
    except ValueError as error:
        if needs_labels or label is not None or split is not None:
            raise
        sides = None
        if not isinstance(error, classes.NoLabels):
            listing.warnings.append(f"no labels were read, as {error}")
        elif "split" not in others:
            sides = split_in_folders(listing)
        found = Labelling(None, None if sides is None else np.array(sides), others)

    rows = Rows(
        listing.paths,
        listing.images,
        found.label,
        found.split,
        {name: one_spelling(cells) for name, cells in named.items()} | _suspects(found),
        list(named),
        None if stored is None else stored.embeddings,
        None if stored is None else stored.encoder,
    )
    if answers and found.label is not None:
        rows = replace(rows, predictions=answers.scores(listing, found.label))
    if found.strays:
        fate = "are left out" if needs_labels else "have no label"
        listing.warnings.append(
            f"{len(found.strays):,} picture(s) {fate}, as they are outside the split folders or "
            f"the tables; the first is {listing.paths[found.strays[0]]}"
        )
    if found.strays and needs_labels:
        rows = rows.take(np.delete(np.arange(len(rows)), found.strays))
    return replace(rows, reading=account(rows, listing.layout, found.origin, listing.warnings))


def _suspects(found: Labelling) -> dict[str, np.ndarray]:
    """The other columns, but for those that say nothing new."""
    columns = {name: one_spelling(cells) for name, cells in found.others.items() if name != "json"}
    if found.label is None:
        return columns
    names = set(map(spelling_key, set(found.label.tolist()) - {""}))
    return {
        name: values
        for name, values in columns.items()
        if name == "attribute" or not classes.restates(name, values, found.label, names)
    }


def _attributes(listing: Listing, attribute: Attributes | None) -> Columns:
    count = len(listing.paths)
    if attribute is None or (isinstance(attribute, list | tuple) and not attribute):
        return {}
    if isinstance(attribute, Mapping) or is_frame(attribute):
        return {str(n): given_cells(values, str(n), count) for n, values in attribute.items()}
    if names := _possible_names(attribute):
        known = (listing.table.find(name) or classes.is_derived(name) for name in names)
        if isinstance(attribute, str) or len(names) != count or all(known):
            return dict(classes.named_column(listing, name) for name in names)
    return {"attribute": given_cells(attribute, "attribute", count)}


def _possible_names(attribute: Attributes | None) -> list[str]:
    """Names of columns are all different, which a value for each row seldom is."""
    names = list(attribute) if isinstance(attribute, list | tuple) else [attribute]
    texts = [name for name in names if isinstance(name, str)]
    return texts if len(set(texts)) == len(names) else []


def _matched(listing: Listing, embeddings: Embeddings) -> StoredEmbeddings:
    """Embeddings in the rows' order: stored ones by their paths, or an array as it is."""
    paths = listing.paths
    if isinstance(embeddings, str | os.PathLike):
        stored = load_embeddings(embeddings)
    else:
        stored = unnamed(as_matrix(embeddings, "embeddings"))
    if all(path == str(row) for row, path in enumerate(stored.paths)):
        if len(stored.paths) != len(paths):
            raise ValueError(f"embeddings has {len(stored.paths)} rows for {len(paths)} images")
        return stored
    places = {os.path.abspath(path): row for row, path in enumerate(stored.paths)}
    found = [places.get(os.path.abspath(path), -1) for path in paths]
    if -1 in found:
        row = found.index(-1)
        problem = (
            f"{embeddings!s} has no row for {paths[row]}; its paths are like {stored.paths[0]}"
        )
        raise listing.fault(row, problem)
    return StoredEmbeddings(stored.embeddings[found], {"path": paths}, stored.encoder)
