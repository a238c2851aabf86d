"""What JPEG files need beyond `Image.open`: a higher size limit, and a quicker way in."""

import io
import re
import struct
from contextlib import suppress

import numpy as np
import simplejpeg
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

SIGNATURE = b"\xff\xd8\xff"


class _Jpeg(JpegImageFile):
    def _read_dpi_from_exif(self) -> None:
        """We need no resolution, and Pillow refuses the whole file if that tag is damaged."""


def stored_size(content: bytes | Image.Image) -> tuple[int, int] | None:
    """A JPEG file's width and height, before any turning. None for anything else."""
    if isinstance(content, bytes) and content.startswith(SIGNATURE):
        with suppress(ValueError, KeyError):  # Pillow will say what is wrong, if anything is
            height, width, _, _ = simplejpeg.decode_jpeg_header(content, strict=False)
            return width, height
    return None


def open_jpeg(content: bytes) -> Image.Image:
    """Parse the header of a JPEG of any size. Of a camera's MPO file, this is the main picture."""
    size = stored_size(content)
    if size is None or size[0] * size[1] <= (Image.MAX_IMAGE_PIXELS or np.inf):
        return _Jpeg(io.BytesIO(content))
    # Pillow's limit would refuse a phone's 200 megapixels, and raising it would lower the guard
    # of the whole process. So Pillow parses a header that claims one pixel, and is then put right.
    stated = re.escape(struct.pack(">HH", size[1], size[0]))
    frame = re.compile(rb"(?<=\xff[\xc0-\xcf]..\x08)" + stated, re.DOTALL)
    image = _Jpeg(io.BytesIO(frame.sub(b"\0\1\0\1", content)))
    image.fp, image._size = io.BytesIO(content), size
    image.tile = [tile._replace(extents=tile.extents and (0, 0, *size)) for tile in image.tile]
    return image


def stored_pixels(content: bytes) -> np.ndarray | None:
    """The RGB pixels that Pillow gives for a sound, colour or grey JPEG; otherwise None.

    Pillow holds the GIL for so much of a small file that more than four threads gain nothing,
    which starves a GPU.
    """
    with suppress(ValueError, KeyError):
        if simplejpeg.decode_jpeg_header(content)[2] in ("YCbCr", "Gray"):
            return simplejpeg.decode_jpeg(content)
    return None
