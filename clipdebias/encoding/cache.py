"""The on-disk store of vectors, keyed on content. docs/encoder.md describes the format."""

import hashlib
import json
import os
import sqlite3
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs
import xxhash

from clipdebias._utils.threads import chunks

Entry = tuple[bytes, np.ndarray]  # a key and its vector

FORMAT_VERSION = 1
_KEYS_PER_QUERY = 500
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS models (name TEXT PRIMARY KEY, checkpoint TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS vectors (
    space BLOB NOT NULL, content BLOB NOT NULL, vector BLOB NOT NULL, checksum BLOB NOT NULL,
    PRIMARY KEY (space, content)
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
SPACES_TABLE = """CREATE TABLE IF NOT EXISTS spaces (
    space BLOB PRIMARY KEY, encoder TEXT NOT NULL, kind TEXT NOT NULL, used REAL NOT NULL
)"""


def digest(*parts: bytes) -> bytes:
    """A 128-bit fingerprint of a sequence of byte strings."""
    state = xxhash.xxh3_128()
    for part in parts:
        state.update(len(part).to_bytes(8, "little"))
        state.update(part)
    return state.digest()


def digest_file(path: str) -> bytes:
    """A 128-bit fingerprint of a file too large to read at once."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).digest()


def default_folder() -> Path:
    return Path(os.environ.get("CLIPDEBIAS_CACHE") or platformdirs.user_cache_dir("clipdebias"))


class Cache:
    """Vectors by (space, content): the fingerprints of an encoder and of one image or prompt.

    It uses SQLite's rollback journal, because WAL breaks on the network disks where home folders
    often live. A cache that cannot be read or written costs a warning, never the run.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.file = Path(folder).expanduser().absolute() / "embeddings.sqlite"

    def get(self, space: bytes, keys: Sequence[bytes]) -> Iterator[Entry]:
        """The (key, vector) pairs that are stored, in any order."""
        with self._tolerating_faults(), self.connect() as database:
            for some in chunks(sorted(keys), _KEYS_PER_QUERY):  # in the index's order
                found = database.execute(
                    "SELECT content, vector, checksum FROM vectors "
                    f"WHERE space = ? AND content IN ({','.join('?' * len(some))})",
                    [space, *some],
                )
                for key, vector, checksum in found.fetchall():
                    if isinstance(vector, bytes) and digest(space, key, vector) == checksum:
                        yield key, np.frombuffer(vector, "<f4")

    def put(self, space: bytes, entries: Iterable[Entry]) -> None:
        blobs = ((key, vector.astype("<f4").tobytes()) for key, vector in entries)
        rows = ((space, key, blob, digest(space, key, blob)) for key, blob in blobs)
        with self._tolerating_faults(), self.connect() as database:
            database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?, ?)", rows)

    def note_use(self, space: bytes, encoder: str, kind: str) -> None:
        """Record what a space holds and that it was wanted now, for pruning."""
        with suppress(sqlite3.Error, OSError), self.connect() as database:  # it may be read-only
            database.execute(SPACES_TABLE)
            row = space, ascii(encoder)[1:-1], kind, time.time()
            database.execute("INSERT OR REPLACE INTO spaces VALUES (?, ?, ?, ?)", row)

    def recall[T](self, name: str, make: Callable[..., T]) -> T | None:
        """What `remember` stored for a model name, given to `make` as keywords."""
        with self._tolerating_faults(), self.connect() as database:
            for (text,) in database.execute("SELECT checkpoint FROM models WHERE name = ?", [name]):
                return make(**json.loads(text))
        return None

    def remember(self, name: str, checkpoint: Mapping[str, object]) -> None:
        with self._tolerating_faults(), self.connect() as database:
            database.execute(
                "INSERT OR REPLACE INTO models VALUES (?, ?)", [name, json.dumps(checkpoint)]
            )

    @contextmanager
    def connect(self) -> Iterator[sqlite3.Connection]:
        # One connection per operation, so that threads and forked processes share nothing.
        self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.file, timeout=60)) as database:
            (stored_version,) = database.execute("PRAGMA user_version").fetchone()
            if stored_version > FORMAT_VERSION:
                raise sqlite3.DatabaseError(f"format {stored_version} needs a newer clipdebias")
            if stored_version == 0:
                database.executescript(_SCHEMA)
            with database:
                yield database

    @contextmanager
    def _tolerating_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, ValueError) as error:  # the last, for damaged JSON
            warnings.warn(f"going on without the cache at {self.file}: {error}", stacklevel=1)


@dataclass(frozen=True)
class Shelf:
    """One space of a cache. With no cache, it holds nothing."""

    cache: Cache | None
    space: bytes

    def fill(self, vectors: np.ndarray, keys: Iterable[bytes]) -> dict[bytes, list[int]]:
        """Fill in the rows whose keys are stored; return the other rows, grouped by key."""
        wanted = defaultdict(list)
        for row, key in enumerate(keys):
            wanted[key].append(row)
        for key, vector in self.find(list(wanted)):
            vectors[wanted.pop(key)] = vector
        return wanted

    def find(self, keys: Sequence[bytes]) -> Iterator[Entry]:
        return self.cache.get(self.space, keys) if self.cache and keys else iter(())

    def save(self, entries: Sequence[Entry]) -> None:
        if self.cache and entries:
            self.cache.put(self.space, entries)

    def add(self, entries: Sequence[Entry]) -> None:
        """Save those that are not there yet."""
        stored = {key for key, _ in self.find([key for key, _ in entries])}
        self.save([entry for entry in entries if entry[0] not in stored])

    def memo(self, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """The shelf's one vector, computed if it is not there yet."""
        for _, vector in self.find([b""]):
            return vector
        vector = compute()
        self.save([(b"", vector)])
        return vector
