"""Time each public function and head, with its peak memory, on three sizes of input. Linux only.

docs/results/speed.md has the results.
"""

import ctypes
import re
from functools import partial
from pathlib import Path

import numpy as np
import typer
from scale import fill, seconds
from sklearn.utils.validation import has_fit_parameter

from clipdebias import (
    ImageSearch,
    audit,
    demonstrations,
    find_shortcuts,
    metrics,
    probes,
    projection,
)
from clipdebias.probes.base import Head
from clipdebias.projection.zero_shot import zero_shot
from clipdebias.studies.results import markdown_table


def functions(X, y, a):
    named, pool, ranking = {0: X[0], 1: X[1]}, X[:100], np.arange(len(X))
    head = probes.LinearProbe(C=1).fit(X, y)
    classifier = audit(X[:200], label=y[:200]).classifier
    return {
        "audit": partial(audit, X, label=y, attribute=a),
        "find_shortcuts": partial(find_shortcuts, X, y),
        "proba_from_embeddings": partial(classifier.proba_from_embeddings, X, encoder=None),
        "unfamiliar_from_embeddings": partial(classifier.unfamiliar_from_embeddings, X),
        "project_out": partial(projection.project_out, X, X[:10]),
        "random_backgrounds": partial(projection.random_backgrounds, X, pool),
        "nearest_backgrounds": partial(projection.nearest_backgrounds, X, pool),
        "matched_backgrounds": partial(
            projection.matched_backgrounds, X, pool, labels=a, pool_labels=a[:100]
        ),
        "zero_shot": partial(zero_shot, X, X[:2]),
        "group_report": partial(metrics.group_report, y, a, attribute=a),
        "prompt_gap": partial(metrics.prompt_gap, X[y == 0], X[y == 1], named),
        "prompt_class_map": partial(metrics.prompt_class_map, X, y, named),
        "class_signal_removed": partial(metrics.class_signal_removed, X, y, named),
        "compare_directions": partial(metrics.compare_directions, X, a, named),
        "prediction_changes": partial(metrics.prediction_changes, X, X[::-1], named, y),
        "attribute_sufficiency": partial(metrics.attribute_sufficiency, head, X, train=(X, y, a)),
        "max_skew": partial(metrics.max_skew, ranking, a),
        "ndkl": partial(metrics.ndkl, ranking, a),
        "ImageSearch.compare": lambda: ImageSearch(X).compare(X[:2], without=X[3], attribute=a),
        "select_exemplars": partial(demonstrations.select_exemplars, X, y, named),
    }


def heads(X, y, a):
    """Each head's fit and prediction, with its default settings."""
    prompts = np.array([X[y == label].mean(axis=0) for label in (0, 1)])
    offered = {"class_embeddings": prompts, "spurious": X[2:4], "pool": X[:100]}
    offered |= dict.fromkeys(["pairs", "harmful", "helpful"], X[4:8].reshape(2, 2, -1))

    def job(kind):
        head = kind(**{key: offered[key] for key in offered.keys() & kind.__dataclass_fields__})
        rows = np.stack([X, X[::-1]], axis=1) if kind is probes.ATED else X
        ignores = kind in (probes.LinearProbe, probes.ProjectedProbe, probes.TIE)
        given = {"attribute": a} if has_fit_parameter(head, "attribute") and not ignores else {}
        return lambda: head.fit(rows, y, **given).predict(rows)

    public = {name: getattr(probes, name) for name in probes.__all__}
    return {
        n: job(kind)
        for n, kind in public.items()
        if isinstance(kind, type) and issubclass(kind, Head)
    }


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def measured(job):
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # which resets this process's peak
    before, took = megabytes("VmRSS"), seconds(job)
    return f"{took:.2f} s, {megabytes('VmHWM') - before:.0f} MB"


def main(usual: int = 2000, only: str = ""):
    """With --only, just the jobs whose names match that pattern."""
    table = {}
    for count in 200, 200, usual, 10 * usual:  # the first pays for the imports
        data = fill(np.empty((count, 512), np.float32))
        for name, job in (functions(*data) | heads(*data)).items():
            if re.search(only, name):
                table.setdefault(name, {"Job": f"`{name}`"})[f"{count:,} rows"] = measured(job)
    print(markdown_table(list(table.values())))


if __name__ == "__main__":
    typer.run(main)
