"""A user's labelled images or embeddings, from whichever form they come in."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clipdebias._utils.arrays import as_matrix, is_tensor, require_finite
from clipdebias.encoding.sources import list_images
from clipdebias.io.inputs import LABEL_COLUMNS, list_archives
from clipdebias.io.opening import holds_embeddings, load_embeddings
from clipdebias.io.rows import Rows
from clipdebias.io.splits import SPLIT_NAMES
from clipdebias.io.stored import StoredEmbeddings
from clipdebias.io.tables import Table, is_frame, read_table

_WHOLE = re.compile(r"^(-?\d+)[.,]0$")  # as pandas saves a column of whole numbers with a gap


def load_labelled(
    source: Any,
    label: Any = None,
    attribute: Any = None,
    split: Any = None,
    embeddings: Any = None,
) -> Rows:
    """A dataset's rows, with their labels."""
    given = {"label": label, "attribute": attribute, "split": split, "embeddings": embeddings}
    return read_rows(source, **given, needs_labels=True)


def read_rows(
    source: Any,
    *,
    path: str | None = None,
    label: Any = None,
    split: Any = None,
    attribute: Any = None,
    embeddings: Any = None,
    needs_labels: bool = False,
    skip_bad: bool = False,
) -> Rows:
    """Each of `label`, `attribute` and `split` is a column's name, or has a value for each row."""
    if isinstance(attribute, list) and len(attribute) < 2:
        attribute = attribute[0] if attribute else None
    given = dict(zip(LABEL_COLUMNS, (label, attribute, split), strict=True))
    names = {role: name for role, name in given.items() if isinstance(name, str)}
    stored = None
    if is_frame(source):
        table = _read(source, given)
    elif not isinstance(source, str | os.PathLike):
        rows = as_matrix(source, "the embeddings")
        stored = StoredEmbeddings(rows, {"path": list(map(str, range(len(rows))))}, None)
        table = _of_columns(stored.columns, None, names)
    elif holds_embeddings(Path(source)):
        stored = load_embeddings(source)
        table = _of_columns(stored.columns, Path(source), names)
    elif list_archives(Path(source)):
        raise ValueError(f"{source} holds tar files: embed them first, and give the embeddings")
    elif os.path.isdir(source):
        table = _of_columns({"path": list_images(source)}, Path(source), names)
    else:
        table = _read(source, given)

    for role, values in given.items():
        if values is not None and role not in names:
            table.columns[role] = _as_cells(values, role, len(table.lines))
    if "label" not in table.columns:
        table.columns.update(_from_folders(table, source, is_stored=stored is not None))
    if embeddings is not None:
        stored = _matched(table, embeddings)
    if stored is not None:
        require_finite(stored.embeddings, "the embeddings")
    elif not skip_bad and (
        absent := [r for r, path in enumerate(table.columns["path"]) if not os.path.isfile(path)]
    ):
        others = f" ({len(absent) - 1} more are missing)" if absent[1:] else ""
        raise table.fault(absent[0], f"there is no file {table.columns['path'][absent[0]]}{others}")
    labels, values, splits = _labels(table)
    columns = {} if values is None else {names.get("attribute", "attribute"): values}
    paths = table.columns["path"]
    return Rows(
        paths,
        None if stored and embeddings is None else paths,
        labels,
        splits,
        columns,
        [] if attribute is None else list(columns),
        reading=f"Read {len(paths):,} rows.",
        embeddings=stored.embeddings if stored else None,
        encoder=stored.encoder if stored else None,
    )


def _read(source: Any, given: dict[str, Any]) -> Table:
    """A table's columns, by role."""
    names = {r: v or r for r, v in given.items() if v is None or isinstance(v, str)}
    needed = [name for role, name in names.items() if role == "label" or given[role]]
    table = read_table(source, ["path", *needed], list(names.values()), gaps=list(names.values()))
    columns = {role: table.columns[name] for role, name in names.items() if name in table.columns}
    return replace(table, columns=columns | {"path": table.paths("path")})


def _of_columns(columns: dict[str, list[str]], file: Path | None, names: dict[str, str]) -> Table:
    if absent := [name for name in names.values() if name not in columns]:
        raise ValueError(f"{file or 'an array'} has no {absent[0]!r} column; give a table that has")
    wanted = {role: names.get(role, role) for role in ("path", *LABEL_COLUMNS)}
    by_role = {role: columns[name] for role, name in wanted.items() if name in columns}
    return Table(file, range(len(columns["path"])), by_role, "row")


def _as_cells(values: Any, role: str, count: int) -> list[str]:
    column = np.asarray(values.cpu() if is_tensor(values) else values, object)
    if column.shape != (count,):
        raise ValueError(f"{role} must have a value for each of {count} rows, not {column.shape}")
    frame = pd.DataFrame({"row": range(count), role: column})
    return read_table(frame, [role], gaps=[role]).columns[role]


def _from_folders(table: Table, source: Any, is_stored: bool) -> dict[str, list[str]]:
    """Labels from CLASS/... or SPLIT/CLASS/... under the folder."""
    paths = table.columns["path"]
    root = os.path.commonpath([os.path.dirname(p) for p in paths]) if is_stored else source
    folders = [Path(path).relative_to(root).parts[:-1] for path in paths]
    if not any(folders):
        raise ValueError(
            f"{table.file or 'the array'} has no labels: give them, or a table with a label "
            "column, or put each class's images in a subfolder"
        )
    tops = {folder[0].casefold() for folder in folders if folder}
    has_splits = all(top in SPLIT_NAMES and top.isalpha() for top in tops)
    for path, folder in zip(paths, folders, strict=True):
        if len(folder) <= has_splits:
            raise ValueError(f"{path} is not in a class's subfolder, so it has no label")
    names = (folder[has_splits].strip() for folder in folders)
    columns = {"label": [name.encode(errors="backslashreplace").decode() for name in names]}
    if has_splits and "split" not in table.columns:
        columns["split"] = [folder[0] for folder in folders]
    return columns


def _matched(table: Table, embeddings: Any) -> StoredEmbeddings:
    """Embeddings in the table's order: an array as it is, or stored ones by their paths."""
    paths = table.columns["path"]
    if not isinstance(embeddings, str | os.PathLike):
        rows = as_matrix(embeddings, "embeddings")
        if len(rows) != len(paths):
            raise ValueError(f"embeddings has {len(rows)} rows for {len(paths)} images")
        return StoredEmbeddings(rows, {"path": paths}, None)
    stored = load_embeddings(embeddings)
    places = {os.path.abspath(path): row for row, path in enumerate(stored.paths)}
    found = [places.get(os.path.abspath(path), -1) for path in paths]
    if -1 in found:
        row = found.index(-1)
        problem = f"{embeddings} has no row for {paths[row]}; its paths are like {stored.paths[0]}"
        raise table.fault(row, problem)
    return StoredEmbeddings(stored.embeddings[found], {"path": paths}, stored.encoder)


def _labels(table: Table) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    cells = table.columns
    if "" in cells["label"]:
        raise table.fault(cells["label"].index(""), "the label is missing")
    attribute = _one_spelling(cells["attribute"]) if any(cells.get("attribute", [])) else None
    split = None
    if "split" in cells:
        split = _mapped(cells["split"], lambda cell: SPLIT_NAMES.get(_spelling_key(cell), ""))
        if len(unknown := np.flatnonzero(split == "")):
            problem = (
                f"the split is {cells['split'][unknown[0]]!r}, not train, val or test (0, 1, 2)"
            )
            raise table.fault(unknown[0], problem)
    return _one_spelling(cells["label"]), attribute, split


def _one_spelling(cells: Sequence[str]) -> np.ndarray:
    """Labels that differ only in case, spacing or a final ".0" take their commonest spelling."""
    counts = Counter(cells)
    ranked = sorted(counts, key=lambda cell: (counts[cell], -len(cell), cell))
    usual = {_spelling_key(cell): _WHOLE.sub(r"\1", cell) for cell in ranked}
    return _mapped(cells, lambda cell: usual[_spelling_key(cell)])


def _spelling_key(cell: str) -> str:
    plain = " ".join(unicodedata.normalize("NFKC", cell).casefold().split())
    return _WHOLE.sub(r"\1", plain.replace("\N{MINUS SIGN}", "-"))


def _mapped(cells: Sequence[str], change: Callable[[str], str]) -> np.ndarray:
    codes, distinct = pd.factorize(np.array(cells, object))
    return np.array([change(cell) for cell in distinct])[codes]
