"""Time the listing and checking of a large dataset in each layout, and a Parquet file's pictures.

python benchmarks/reading.py layouts --rows 1000000
python benchmarks/reading.py parquet --gigabytes 4 --limit 1

Each measurement runs in a process of its own, on files in a temporary folder. It needs Linux.
"""

import io
import json
import os
import re
import resource
import tarfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import typer

from clipdebias import load_labelled

app = typer.Typer()
CLASSES = "ant", "bee", "cat", "dog", "eel"
TAR_ROWS = 10_000


def measure(source: Path, limit: float = 0) -> str:
    """With a `limit` on memory, in gigabytes, every picture is read too."""
    if limit:
        resource.setrlimit(resource.RLIMIT_DATA, (int(limit * 1e9),) * 2)
    start = time.perf_counter()
    rows = load_labelled(source)
    figures = f"{len(rows):>9,} rows {time.perf_counter() - start:6.1f} s"
    if limit:
        size = sum(len(image.content()) for image in rows.images)
        figures += f", {size / 1e9:.1f} GB of pictures in {time.perf_counter() - start:.1f} s"
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return f"{figures} {int(peak) / 1e3:6,.0f} MB"


def report(name: str, source: Path, limit: float = 0) -> None:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        print(f"{name:<34}", pool.submit(measure, source, limit).result(), flush=True)


def write_layouts(root: Path, count: int) -> Iterator[tuple[str, Path]]:
    """The pictures are empty, as listing opens none."""
    import pandas as pd
    from openpyxl import Workbook

    labels = [CLASSES[row % len(CLASSES)] for row in range(count)]
    splits = ["train" if row < 0.8 * count else "test" for row in range(count)]
    ids = [f"{label}_{row}" for row, label in enumerate(labels)]
    nested = [f"tree/{s}/{c}/{name}.jpg" for s, c, name in zip(splits, labels, ids, strict=True)]
    for folder in {"flat", *map(os.path.dirname, nested)}:
        (root / folder).mkdir(parents=True)
    for path in nested:
        os.mknod(root / path)
    yield "split and class folders", root / "tree"

    frame = pd.DataFrame({"image": nested, "label": labels, "split": splits, "site": "north"})
    frame.to_csv(root / "t.csv", index=False)
    yield "CSV", root / "t.csv"
    frame.to_json(root / "t.jsonl", orient="records", lines=True)
    yield "JSON Lines", root / "t.jsonl"
    frame.to_parquet(root / "t.parquet")
    yield "Parquet, of paths", root / "t.parquet"
    sheet = (book := Workbook(write_only=True)).create_sheet()
    for row in [frame.columns, *frame.itertuples(index=False)]:
        sheet.append(list(row))
    book.save(root / "t.xlsx")
    yield "Excel", root / "t.xlsx"
    frame.assign(image=ids).to_csv(root / "ids.csv", index=False)
    yield "CSV of ids", root / "ids.csv"

    names = [f"{name}.jpg" for name in ids]
    for path, name in zip(nested, names, strict=True):
        os.rename(root / path, root / "flat" / name)
    yield "labels in file names", root / "flat"
    frame.assign(image=names).to_csv(root / "flat/metadata.csv", index=False)
    yield "a folder with metadata.csv", root / "flat"
    (root / "flat/metadata.csv").unlink()
    ticks = pd.get_dummies(frame["label"], dtype=int).assign(filename=names)
    ticks.to_csv(root / "flat/_classes.csv", index=False)
    yield "one column for each class", root / "flat"

    pictures = [{"bytes": b"", "path": name} for name in names]
    frame.assign(image=pictures).to_parquet(root / "in.parquet", row_group_size=100)
    yield "Parquet, with the pictures inside", root / "in.parquet"

    (root / "tars").mkdir()
    with tarfile.open(root / "tars/0.tar", "w") as archive:
        for row in range(TAR_ROWS):
            record = json.dumps({"label": labels[row]}).encode()
            for suffix, content in ("jpg", b""), ("json", record):
                member = tarfile.TarInfo(f"{row}.{suffix}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    for number in range(1, count // TAR_ROWS):
        os.link(root / "tars/0.tar", root / f"tars/{number}.tar")
    yield "WebDataset", root / "tars"

    vectors = np.ones((count, 8), np.float32)
    np.savez(root / "x.npz", embeddings=vectors, paths=nested, label=labels, split=splits)
    yield "stored embeddings, of 8 dimensions", root / "x.npz"


@app.command()
def layouts(rows: int = typer.Option(1_000_000, min=TAR_ROWS)) -> None:
    """List and check the rows of each layout."""
    with TemporaryDirectory() as folder:
        for name, source in write_layouts(Path(folder), rows):
            report(name, source)


@app.command()
def parquet(gigabytes: float = 4, limit: float = 1) -> None:
    """Read every picture of a file that is larger than the memory allowed."""
    rng, size = np.random.default_rng(0), 200_000
    pictures = [{"bytes": rng.bytes(size), "path": None} for _ in range(100)]
    piece = pa.table({"image": pictures, "label": np.arange(100) % 2})
    table = pa.concat_tables([piece] * round(gigabytes * 1e9 / size / len(piece)))
    for name, group in ("row groups of 100", 100), ("one row group", len(table)):
        with TemporaryDirectory() as folder:
            file = Path(folder, "large.parquet")
            pq.write_table(table, file, group, compression="none", use_dictionary=False)
            report(name, file, limit)


if __name__ == "__main__":
    app()
