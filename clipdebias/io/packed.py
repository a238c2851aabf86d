"""Random access to pictures that can only be read in a run: a row group, or a compressed tar."""

import threading
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile

_IN_MEMORY = 1 << 25  # bytes; a larger run goes to a temporary file
_KEPT = 1 << 27  # bytes of recent runs, as the encoder's threads read a little out of order
_LOCK = threading.Lock()


@dataclass(frozen=True, eq=False)
class Run:
    """Pictures that are unpacked together when the first is wanted. It can be pickled."""

    pictures: Callable[[], Iterable[bytes]]

    def read(self, index: int) -> bytes:
        """The bytes of one picture."""
        with _LOCK:
            unpacked = _RECENT.get(self)
            if unpacked is None:
                recent = list(_RECENT.items())
                size = sum(held.ends[-1] for _, held in recent)
                for run, held in recent[:-1]:
                    if size > _KEPT:
                        size -= held.ends[-1]
                        del _RECENT[run]
                unpacked = _RECENT[self] = _Unpacked(self.pictures)
            return unpacked.read(index)


class _Unpacked:
    def __init__(self, pictures: Callable[[], Iterable[bytes]]) -> None:
        self.file = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.ends, self.problem = [0], "its file changed while it was being read"
        try:
            for picture in pictures():
                self.ends.append(self.ends[-1] + self.file.write(picture))
        except (OSError, ValueError) as error:  # kept, or every later row would unpack it again
            self.problem = str(error)

    def read(self, index: int) -> bytes:
        if index + 1 >= len(self.ends):
            raise ValueError(self.problem)
        self.file.seek(self.ends[index])
        return self.file.read(self.ends[index + 1] - self.ends[index])


_RECENT: weakref.WeakKeyDictionary[Run, _Unpacked] = weakref.WeakKeyDictionary()
