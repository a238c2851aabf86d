"""What there is to embed, divided into jobs that each fill one shard."""

import json
import os
import tarfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path

from clipdebias._utils.threads import chunks
from clipdebias.encoding.cache import digest
from clipdebias.encoding.sources import (
    MOST_FILE_BYTES,
    SUFFIXES,
    Encoded,
    Source,
    list_images,
    walk_images,
)
from clipdebias.io.tables import read_table

LABEL_COLUMNS = ("label", "attribute", "split")
_ARCHIVES = (".tar", ".tar.gz", ".tgz")
_SAMPLES_AT_ONCE = 512
Record = dict[str, str]  # a row of metadata, which always has "path"
Batch = tuple[list[Source], list[Record]]


@dataclass(frozen=True)
class Files:
    records: list[Record]

    def batches(self) -> Iterator[Batch]:
        yield [record["path"] for record in self.records], self.records

    def stamp(self) -> str:
        """Changes when any file, or what is recorded about it, does."""
        return _stamp([record["path"] for record in self.records], self.records)


@dataclass(frozen=True)
class Archive:
    """A WebDataset shard: consecutive members with one name up to the first dot are a sample."""

    file: str

    def batches(self) -> Iterator[Batch]:
        samples = self._samples()
        try:
            while batch := list(islice(samples, _SAMPLES_AT_ONCE)):
                yield [image for image, _ in batch], [record for _, record in batch]
        except (tarfile.TarError, EOFError) as error:
            raise ValueError(f"{self.file} is not a whole tar file: {error}") from error

    def stamp(self) -> str:
        return _stamp([self.file], [])

    def _samples(self) -> Iterator[tuple[Encoded, Record]]:
        with tarfile.open(self.file, "r|*") as archive:
            members = (m for m in archive if m.isfile() and not Path(m.name).name.startswith("."))
            for key, sample in groupby(members, _key):
                yield self._sample(key, {m.name: self._read(archive, m) for m in sample})
            # tarfile takes a file that was cut between two members for a whole one.
            if archive.fileobj.tell() < archive.offset + tarfile.BLOCKSIZE:
                raise EOFError("it ends early")

    def _read(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
        if member.size > MOST_FILE_BYTES:
            raise ValueError(f"{self.file}/{member.name} is larger than the limit of 1 GiB")
        file = archive.extractfile(member)
        return file.read() if file else b""

    def _sample(self, key: str, members: dict[str, bytes]) -> tuple[Encoded, Record]:
        images = [name for name in members if name.lower().endswith(SUFFIXES)]
        # Beside a mask or a depth map, the picture itself has the plainest name.
        plain = [name for name in images if os.path.splitext(name)[0] == key] or images
        if len(plain) > 1:
            raise ValueError(f"{self.file} has several images for the sample {key!r}: {plain}")
        path = f"{self.file}/{plain[0] if plain else key}"
        record = {"path": path, "key": key}
        for suffix, column in (".cls", "label"), (".txt", "caption"), (".json", "json"):
            if key + suffix in members:
                record[column] = members[key + suffix].decode(errors="replace").strip()
        # A sample with no image becomes an empty file, and is reported as any bad one is.
        return Encoded(path, members[plain[0]] if plain else b""), record


Job = Files | Archive


def plan_jobs(source: Path, shard_size: int | None = None) -> list[Job]:
    """A job for each tar file, or for each `shard_size` images of a folder or a table."""
    if archives := list_archives(source):
        return [Archive(os.fspath(file)) for file in archives]
    if source.is_dir():
        records = [{"path": path} for path in list_images(source)]
    elif source.suffix.lower() in SUFFIXES:
        records = [{"path": os.fspath(source)}]
    else:
        table = read_table(source, ["path"], LABEL_COLUMNS, gaps=LABEL_COLUMNS)
        columns = table.columns | {"path": table.paths("path")}
        records = [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
    return [Files(list(some)) for some in chunks(records, shard_size or len(records))]


def list_archives(source: Path) -> list[Path]:
    if not source.is_dir():
        return [source] if source.name.lower().endswith(_ARCHIVES) else []
    files = sorted(file for file in source.iterdir() if not file.name.startswith("."))
    archives = [file for file in files if file.name.lower().endswith(_ARCHIVES)]
    if archives and any(walk_images(os.fspath(source))):
        warnings.warn(f"{source} holds images, so its tar files are left out", stacklevel=1)
        return []
    return archives


def _key(member: tarfile.TarInfo) -> str:
    folder, slash, name = member.name.rpartition("/")
    return folder + slash + name.partition(".")[0]


def _stamp(paths: list[str], records: list[Record]) -> str:
    facts = [os.stat(path) if os.path.exists(path) else None for path in paths]
    states = [fact and (fact.st_size, fact.st_mtime_ns, fact.st_ctime_ns) for fact in facts]
    return digest(json.dumps([paths, states, records]).encode()).hex()
