"""WebDataset tar files: consecutive members with one name up to the first dot are a sample."""

import io
import json
import os
import re
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import groupby

from clipdebias.encoding.sources import MOST_FILE_BYTES, SUFFIXES, Encoded
from clipdebias.io.cells import Columns, record_columns
from clipdebias.io.names import is_box
from clipdebias.io.packed import Run

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz")
_TEXTS = {".cls": "label", ".class": "label", ".label": "label", ".txt": "caption", ".json": "json"}
_KEY = re.compile(r"(.*/)?[^.]*(\.\d+(?=\.))*", re.DOTALL)  # "cat.1.jpg" is a sample of its own
_PASSED_OVER = re.compile(r"(\./)?__[^/]*__(/|$)|(.*/)?\.[^/]*$", re.DOTALL)  # metadata; hidden
Span = tuple[int, int]  # where a member's bytes start, and how many there are


def list_samples(file: str) -> tuple[list[Encoded], Columns]:
    """Each sample's picture, which is not read yet, and its key and texts."""
    if not os.path.getsize(file):
        return [], {}
    names: list[str] = []
    spans: list[Span] = []
    records = []
    with _opened(file) as archive:
        is_compressed = not isinstance(archive.fileobj, io.BufferedReader)
        for key, members in groupby(_members(archive, file), _key):
            record, pictures = {"key": key}, {}
            for member in members:
                if member.name.lower().endswith(SUFFIXES):
                    pictures[member.name] = member.offset_data, member.size
                elif column := _TEXTS.get(member.name[len(key) :].lower()):
                    archive.fileobj.seek(member.offset_data)
                    record[column] = archive.fileobj.read(member.size).decode(
                        "utf-8-sig", "replace"
                    )
            # Beside a mask or a depth map, the picture itself has the plainest name.
            plain = [name for name in pictures if name.rpartition(".")[0] == key] or list(pictures)
            if len(plain) > 1:
                raise ValueError(f"{file} has several images for the sample {key!r}: {plain}")
            # A sample with no image becomes an empty file, and is reported as any bad one is.
            names.append(f"{file}/{plain[0] if plain else key}")
            spans.append(pictures[plain[0]] if plain else (member.offset_data, 0))
            records.append(record)
    run = Run(partial(_unpack, file, spans))
    images = [
        Encoded(
            name, partial(run.read, row) if is_compressed else partial(_read, file, *spans[row])
        )
        for row, name in enumerate(names)
    ]
    return images, record_columns(records)


def with_json_fields(columns: Columns) -> Columns:
    """The columns, and one more for each field of the samples' JSON."""
    records = []
    for text in columns.get("json", []):
        record = None
        with suppress(ValueError):  # the sample then has no label, and is named for that
            record = json.loads(text)
        if not isinstance(record, dict):
            record = {} if record is None else {"label": record}
        for name, inner in list(record.items()):  # as in {"meta": {"label": ...}}
            if isinstance(inner, dict) and not is_box(name):
                record = inner | record
        records.append(record)
    fields = record_columns(records)
    fields.pop("path", None)
    if "label" in fields and fields["label"] != columns.get("label", fields["label"]):
        fields.setdefault("label_name", fields["label"])  # beside the one in .cls
    return columns | {name: cells for name, cells in fields.items() if name not in columns}


def _members(archive: tarfile.TarFile, file: str) -> Iterator[tarfile.TarInfo]:
    for member in iter(archive.next, None):
        vars(archive)["members"].clear()  # or tarfile keeps every header
        if member.isfile() and not _PASSED_OVER.match(member.name):
            if member.size > MOST_FILE_BYTES:
                raise ValueError(f"{file}/{member.name} is larger than the limit of 1 GiB")
            yield member
    # tarfile takes a cut between two members, or a damaged header, for the end.
    archive.fileobj.seek(archive.offset)
    if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise EOFError("it ends early")


def _key(member: tarfile.TarInfo) -> str:
    found = _KEY.match(member.name)
    return found[0] if found else member.name


def _read(file: str, start: int, size: int) -> bytes:
    with open(file, "rb") as stream:
        stream.seek(start)
        return stream.read(size)


def _unpack(file: str, spans: list[Span]) -> Iterator[bytes]:
    with _opened(file) as archive:
        for start, size in spans:
            archive.fileobj.seek(start)
            yield archive.fileobj.read(size)


@contextmanager
def _opened(file: str) -> Iterator[tarfile.TarFile]:
    try:
        with tarfile.open(file) as archive:
            yield archive
    except (tarfile.TarError, EOFError, zlib.error) as error:
        reason = str(error).partition(":\n")[0]
        raise ValueError(f"{file} is not a whole tar file: {reason}") from error
