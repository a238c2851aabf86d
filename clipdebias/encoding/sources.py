"""What a user may pass as images, and the reading of each one."""

import os
import stat
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
from PIL import Image

from clipdebias.encoding.cache import digest
from clipdebias.encoding.close_up import CloseUp
from clipdebias.encoding.decoding import Viewer, as_seen, looks_as_at_revision_1, open_image
from clipdebias.encoding.regions import Region


@dataclass(frozen=True, slots=True)
class Encoded:
    """The bytes of an image that has no file of its own, or a function that reads them."""

    filename: str
    content: bytes | Callable[[], bytes]


Source = str | os.PathLike[str] | Image.Image | Encoded
Images = Source | Iterable[Source] | Sequence["Picture"]

# Our own list: Pillow's includes PDF and video.
SUFFIXES = (
    ".apng", ".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg",
    ".mpo", ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tga", ".tif", ".tiff", ".webp",
)  # fmt: skip
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")  # of thumbnails and deleted files
MOST_FILE_BYTES = 1 << 30
_LOADING = threading.Lock()  # one lazily opened PIL image may stand in several rows


class BadImageError(OSError, ValueError):
    """An image that cannot be read. The message names it and its row, and says why.

    Attributes
    ----------
    reason : str
        Why, without the name.

    Examples
    --------
    >>> from clipdebias import BadImageError, Encoder
    >>> try:
    ...     Encoder().crops(["absent.jpg"])
    ... except BadImageError as error:
    ...     print(error)
    cannot read absent.jpg (row 0): No such file or directory
    """

    reason = ""


def list_images(folder: str | os.PathLike[str]) -> list[str]:
    """List the image files under a folder, in the order in which `Encoder.images` embeds them.

    Parameters
    ----------
    folder : str or path
        It is searched at any depth. Hidden files, system folders such as `__MACOSX` and files
        without an image suffix are left out. A folder with no images is an error.

    Returns
    -------
    list of str
        The paths, each starting with `folder`, sorted by name within each folder.

    Examples
    --------
    >>> from pathlib import Path
    >>> from sklearn.datasets import load_sample_images
    >>> from clipdebias import list_images
    >>> folder = Path(load_sample_images().filenames[0]).parent
    >>> [Path(path).name for path in list_images(folder)]
    ['china.jpg', 'flower.jpg']
    """
    found = list(walk_images(os.fspath(folder)))
    if not found:
        raise ValueError(f"{folder} holds no image files")
    return found


def walk_images(
    folder: str, suffixes: tuple[str, ...] = SUFFIXES, above: frozenset[str] = frozenset()
) -> Iterator[str]:
    real = os.path.realpath(folder)
    if any(Path(parent).is_relative_to(real) for parent in above):  # a link back up
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
            continue
        if entry.is_dir(follow_symlinks=False) or (entry.is_symlink() and os.path.isdir(entry)):
            yield from walk_images(entry.path, suffixes, above | {real})
        elif entry.name.lower().endswith(suffixes):
            yield entry.path


def list_sources(images: Images) -> list[Source]:
    """One path or PIL image for each row of the result."""
    if isinstance(images, str | os.PathLike):
        return list(list_images(images)) if os.path.isdir(images) else [images]
    if isinstance(images, Image.Image | Encoded):
        return [images]
    if isinstance(images, set | frozenset):
        raise TypeError("images must be in order, so that rows match labels; a set is not")
    sources = list(images)
    for row, source in enumerate(sources):
        if not isinstance(source, str | os.PathLike | Image.Image | Encoded):
            raise TypeError(f"images[{row}] is a {type(source).__name__}, not a path or PIL image")
    return cast(list[Source], sources)


@dataclass(slots=True, eq=False)
class Picture:
    """One row of a call. Reading it raises `BadImageError` if it cannot be read."""

    row: int
    source: Source
    region: Region | CloseUp | None = None
    key: bytes | None = None  # the fingerprint under which the vector will be cached

    def fingerprint(self) -> bytes:
        with self._blamed():
            return self._fingerprint(self._content())

    def content(self) -> bytes | Image.Image:
        """The file's bytes, checked to be those that were fingerprinted."""
        with self._blamed():
            content = self._content()
            if self.key is not None and self._fingerprint(content) != self.key:
                raise ValueError("it changed while it was being encoded")
            return content

    def header(self) -> Image.Image:
        """The image, with its pixels not yet decoded."""
        content = self.content()
        with self._blamed():
            return open_image(content)

    def pixels(self, viewer: Viewer) -> np.ndarray:
        """What the model sees, as (height, width, 3) bytes."""
        content = self.content()
        with self._blamed():
            if self.region is not None:
                content = self.region.apply(as_seen(open_image(content)))
            return self._view(viewer, content)

    def _view(self, viewer: Viewer, content: bytes | Image.Image) -> np.ndarray:
        return viewer(content)

    def looks_as_before(self) -> bool:
        """Whether its vector from the cache's first revision is still right."""
        with suppress(BadImageError), self._blamed():  # raised again when it is decoded
            return looks_as_at_revision_1(self.content())
        return False

    def error(self, reason: str) -> BadImageError:
        is_image = isinstance(self.source, Image.Image | Encoded)
        name = getattr(self.source, "filename", "") if is_image else self.source
        error = BadImageError(f"cannot read {name or 'an image'} (row {self.row}): {reason}")
        error.reason = reason
        return error

    def _content(self) -> bytes | Image.Image:
        if isinstance(self.source, Image.Image):
            with _LOADING:
                return as_seen(self.source)
        if isinstance(self.source, Encoded):
            content = self.source.content
            return content() if callable(content) else content
        facts = os.stat(self.source)
        if not stat.S_ISREG(facts.st_mode):  # reading a pipe or a device might never end
            raise ValueError("it is not an ordinary file")
        if facts.st_size > MOST_FILE_BYTES:
            raise ValueError(f"it is larger than the limit of {MOST_FILE_BYTES >> 30} GiB")
        with open(self.source, "rb", buffering=0) as file:
            return file.read()

    def _fingerprint(self, content: bytes | Image.Image) -> bytes:
        region = self.region.fingerprint() if self.region else b""
        if isinstance(content, Image.Image):
            return digest(repr(content.size).encode(), content.tobytes(), region)
        return digest(content, region)

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:  # Pillow's decoders raise a dozen unrelated types
            raise self.error(str(getattr(error, "strerror", None) or error)) from error


def list_pictures(images: Images) -> list[Picture]:
    """Pictures that were listed before keep their rows, and their keys if they have any."""
    if isinstance(images, list) and images and isinstance(images[0], Picture):
        return images
    return [Picture(row, source) for row, source in enumerate(list_sources(images))]
