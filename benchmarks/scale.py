"""Time the array functions, the audit and the cache on large inputs.

docs/results/speed.md has the results.
"""

import re
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import typer
from sklearn.linear_model import LogisticRegression

from clipdebias import audit, group_report, probes, project_out, zero_shot
from clipdebias._utils.arrays import unit
from clipdebias.encoding.cache import Cache, digest
from clipdebias.projection import random_backgrounds
from clipdebias.studies.results import markdown_table

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
warnings.simplefilter("ignore")


def fill(X):
    """Unit rows with an offset and a falling spectrum like CLIP's, a class and a shortcut."""
    rng, (count, width) = np.random.default_rng(0), X.shape
    y = rng.integers(2, size=count)
    attribute = np.where(rng.random(count) < 0.9, y, 1 - y)
    spectrum = np.arange(1, width + 1, dtype=np.float32) ** -0.5
    offset, signal, shortcut = rng.standard_normal((3, width), np.float32) * spectrum
    for rows in np.array_split(np.arange(count), 1 + count // 10_000):
        block = rng.standard_normal((len(rows), width), np.float32) * spectrum + 1.5 * offset
        X[rows] = unit(
            block + 0.1 * y[rows, None] * signal + 0.4 * attribute[rows, None] * shortcut
        )
    return X, y, attribute


def seconds(job):
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


@app.command()
def million(
    rows: int = 1_000_000,
    width: int = 768,
    dtype: str = "float16",
    skip: str = typer.Option("", help="Leave out jobs whose names match this pattern."),
):
    """A memory-mapped array: seconds, and the memory allocated beyond the result."""
    with tempfile.TemporaryDirectory() as folder:
        X, y, a = fill(np.lib.format.open_memmap(f"{folder}/x.npy", "w+", dtype, (rows, width)))
        X.flush()
        B = np.array(X[:10], np.float32)
        jobs = {
            "copying the array": lambda: np.array(X),
            "project_out, 10 shared directions": lambda: project_out(X, B),
            "project_out, 3 draws a row": lambda: project_out(X, random_backgrounds(X, B, 3)),
            "zero_shot": lambda: zero_shot(X, B),
            "group_report": lambda: group_report(y, a, attribute=a),
            "LinearProbe(C=100)": lambda: probes.LinearProbe(C=100).fit(X, y),
            "DebiasedProbe": lambda: probes.DebiasedProbe().fit(X, y, attribute=a),
            "LogisticRegression": lambda: LogisticRegression(alpha=0.01, max_iter=9999).fit(X, y),
        }
        table = []
        for name, job in jobs.items():
            if skip and re.search(skip, name):
                continue
            tracemalloc.start()
            started, kept = time.perf_counter(), getattr(job(), "nbytes", 0)
            took, peak = time.perf_counter() - started, tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            took = (
                min(seconds(job), seconds(job)) if took < 6 else took
            )  # tracing slows small steps
            table.append(
                {"Job": name, "Seconds": f"{took:.2f}", "MB": f"{(peak - kept) / 1e6:.0f}"}
            )
    print(markdown_table(table))


@app.command()
def audits(usual: int = 12_000):
    """A whole audit of embeddings with an unnamed shortcut, as the rows and the classes grow."""
    table, rng = [], np.random.default_rng(0)
    for count, classes in (usual, 2), (10 * usual, 2), (usual, 100), (30_000, 1000):
        X, half, _ = fill(np.empty((count, 512), np.float32))
        y = half + 2 * rng.integers(classes // 2, size=count)
        X = unit(X + 0.3 * unit(rng.standard_normal((classes, 512), np.float32))[y // 2])
        with tempfile.TemporaryDirectory() as folder:
            row = {"Rows": f"{count:,}", "Classes": f"{classes:,}"}
            row["Seconds"] = f"{seconds(partial(audit, X, folder, label=y)):.0f}"
            row["Page, MB"] = f"{Path(folder, 'report.html').stat().st_size / 1e6:.1f}"
        table.append(row)
    print(markdown_table(table))


@app.command()
def cache(entries: int = 1_000_000, width: int = 512):
    """Looking up 10,000 vectors in a cache of just those, and in a large one."""
    vector, keys = np.ones(width, np.float32), [digest(b"%d" % n) for n in range(entries)]
    for size in 10_000, entries:
        with tempfile.TemporaryDirectory() as folder:
            store, wanted = Cache(folder), keys[: size : size // 10_000]
            store.put(b"space", ((key, vector) for key in keys[:size]))
            took = min(
                seconds(lambda s=store, w=wanted: list(s.get(b"space", w))) for _ in range(3)
            )
        print(f"{size:,} entries: {1e6 * took / len(wanted):.1f} µs a vector")


@app.command()
def startup():
    for arguments in ["-c", "pass"], ["-c", "import clipdebias"], ["-m", "clipdebias", "--help"]:
        job = partial(
            subprocess.run, [sys.executable, *arguments], capture_output=True, cwd=Path.home()
        )
        print(f"python {' '.join(arguments)}: {min(seconds(job) for _ in range(5)):.2f} s")


if __name__ == "__main__":
    app()
