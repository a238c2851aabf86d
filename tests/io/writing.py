"""Small datasets, written in the ways that people store them."""

import io
import json
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image


def picture(number):
    """A file's bytes, which differ for each number."""
    file = io.BytesIO()
    Image.new("RGB", (4, 4), (number % 256, number // 256, 99)).save(file, "PNG")
    return file.getvalue()


def write_files(root, files):
    """A picture for each name in a list, or the given text or bytes for each key of a dict."""
    files = files if isinstance(files, dict) else dict.fromkeys(files)
    for number, (name, content) in enumerate(files.items()):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        content = picture(number) if content is None else content
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def write_tar(file, members):
    file.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(file, "w" if file.suffix == ".tar" else "w:gz") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))


def write_parquet(file, columns, classes=None, **options):
    """`classes` are the names for a `label` of numbers, as Hugging Face records them."""
    file.parent.mkdir(parents=True, exist_ok=True)
    features = {"label": {"names": classes, "_type": "ClassLabel"}} if classes else {}
    about = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table(columns, metadata=about), file, **options)
