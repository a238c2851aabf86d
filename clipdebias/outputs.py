"""Writing result files."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(target: Path) -> Iterator[BinaryIO]:
    """A file that takes `target`'s place only once it is whole.

    It is opened on entry, so that a place that cannot be written fails before the work is done.
    """
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder, not a file to write")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with open(draft, "xb") as file:
            yield file
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
