"""Inputs past a limit are refused before they use up the memory."""

import io
import os
import struct
import subprocess
import sys
import zlib

import pytest
from PIL import Image


def test_too_long_a_prompt_is_refused(tiny):
    with pytest.raises(ValueError, match="limit of 10,000"):
        tiny.texts("word " * 10_000_000)


def test_huge_pictures_and_endless_files_are_refused_under_a_memory_cap(tmp_path):
    for kind in "JPEG", "PNG":
        Image.new("RGB", (17, 17)).save(file := io.BytesIO(), kind)
        content = bytearray(file.getvalue())
        if kind == "JPEG":
            struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, 60_000, 60_000)
        else:
            struct.pack_into(">II", content, 16, 60_000, 60_000)
            struct.pack_into(">I", content, 29, zlib.crc32(content[12:29]))
        (tmp_path / f"bomb.{kind}").write_bytes(content)
    os.mkfifo(tmp_path / "pipe.jpg")
    with open(tmp_path / "sparse.jpg", "wb") as file:
        file.truncate(50 << 30)
    script = """
import resource, sys
from clipdebias.encoding.decoding import Viewer
from clipdebias.encoding.geometry import Preprocessing
from clipdebias.encoding.sources import BadImageError, Picture, list_images
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
for path in list_images(sys.argv[1]):
    try:
        Picture(0, path).pixels(Viewer(Preprocessing(224, 224)))
    except BadImageError as error:
        print(error.reason)
"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    said = subprocess.run(
        [sys.executable, "-c", script, tmp_path], env=environment, capture_output=True, timeout=30
    )
    assert said.stdout.decode().splitlines() == [
        "it has more pixels than the limit of 256,000,000",
        "it has more pixels than the limit of 178,956,970",
        "it is not an ordinary file",
        "it is larger than the limit of 1 GiB",
    ]
