"""MNIST (LeCun, Cortes and Burges), as its official files or as folders of pictures."""

import gzip
from pathlib import Path

import numpy as np
from PIL import Image

from clipdebias.encoding.sources import list_images


def load_mnist(root: Path, part: str, limit: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """(n, 28, 28) bytes and their digits, in a fixed random order. `part` is "train" or "test"."""
    rng = np.random.default_rng(0)
    if (root / part).is_dir():
        paths = rng.permutation(list_images(root / part))[:limit]
        images = np.array([Image.open(path).convert("L") for path in paths])
        return images, np.array([int(Path(path).parent.name) for path in paths])
    prefix = "train" if part == "train" else "t10k"
    labels = _read_idx(root, f"{prefix}-labels", 8).astype(int)
    order = rng.permutation(len(labels))[:limit]
    return _read_idx(root, f"{prefix}-images", 16).reshape(-1, 28, 28)[order], labels[order]


def _read_idx(root: Path, stem: str, header: int) -> np.ndarray:
    file = next((file for file in sorted(root.glob(f"{stem}*")) if file.is_file()), None)
    if file is None:
        raise FileNotFoundError(f"{root} has neither {stem}-idx files nor train/ and test/ folders")
    content = file.read_bytes()
    return np.frombuffer(gzip.decompress(content) if file.suffix == ".gz" else content, "u1")[
        header:
    ]
