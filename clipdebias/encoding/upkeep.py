"""What the cache holds, and pruning it."""

import math
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from clipdebias.encoding.cache import SPACES_TABLE, Cache

_DAY = 86_400
_ENTRY_OVERHEAD = 100  # bytes of keys, checksum and index


@dataclass(frozen=True)
class Holding:
    """One encoder's vectors of one kind."""

    space: bytes
    encoder: str
    kind: str
    used: float  # seconds since 1970, or 0 if unknown
    entries: int
    size: int  # bytes, without the database's slack


def file_size(cache: Cache) -> int:
    return cache.file.stat().st_size if cache.file.exists() else 0


def holdings(cache: Cache) -> list[Holding]:
    """The least recently used first."""
    if not cache.file.exists():
        return []
    with _opened(cache) as database:
        has_names = database.execute("SELECT 1 FROM sqlite_master WHERE name = 'spaces'").fetchone()
        named = database.execute("SELECT * FROM spaces").fetchall() if has_names else []
        about = {space: facts for space, *facts in named}
        found = []
        # Counting needs the index alone, and all of a space's vectors have one length.
        counts = database.execute("SELECT space, COUNT(*), MIN(rowid) FROM vectors GROUP BY space")
        for space, count, first in counts.fetchall():
            query = "SELECT LENGTH(vector) FROM vectors WHERE rowid = ?"
            size = count * (database.execute(query, [first]).fetchone()[0] + _ENTRY_OVERHEAD)
            encoder, kind, used = about.get(space, ("unknown", "unknown", 0.0))
            found.append(Holding(space, encoder, kind, used, count, size))
    return sorted(found, key=lambda holding: holding.used)


def prune(cache: Cache, *, unused_days: float | None = None, max_bytes: int | None = None) -> int:
    """Delete what has lain unused that long, then the oldest until the file fits; count them."""
    held, before, removed = holdings(cache), file_size(cache), 0
    if not held:
        return 0
    oldest_kept = -1 if unused_days is None else time.time() - unused_days * _DAY
    stored = sum(holding.size for holding in held)
    excess = 0.0 if max_bytes is None else stored * (1 - max_bytes / before)
    with _opened(cache) as database:
        database.execute(SPACES_TABLE)
        for holding in held:
            each = holding.size // holding.entries
            needed = min(holding.entries, max(0, math.ceil(excess / each)))
            count = holding.entries if holding.used < oldest_kept else needed
            excess -= count * each
            removed += database.execute(
                "DELETE FROM vectors WHERE rowid IN "
                "(SELECT rowid FROM vectors WHERE space = ? ORDER BY rowid LIMIT ?)",
                [holding.space, count],
            ).rowcount
        database.execute("DELETE FROM spaces WHERE space NOT IN (SELECT space FROM vectors)")
        database.commit()
        if removed:
            database.execute("VACUUM")
    # How tightly the entries pack is known only now.
    is_over = removed and max_bytes is not None and file_size(cache) > max_bytes
    return removed + (prune(cache, max_bytes=max_bytes) if is_over else 0)


def clear(cache: Cache) -> None:
    """Delete the file, which also cures a damaged one."""
    for suffix in "", "-journal":
        cache.file.with_name(cache.file.name + suffix).unlink(missing_ok=True)


@contextmanager
def _opened(cache: Cache) -> Iterator[sqlite3.Connection]:
    try:
        with cache.connect() as database:
            yield database
    except sqlite3.Error as error:
        raise OSError(f"cannot use {cache.file}: {error}; --clear deletes it") from error
