"""What else a prompt or a direction stands for, besides the thing that it names."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu, ttest_ind

from clipdebias._utils.arrays import as_matrix, require_finite, require_same_width, unit
from clipdebias._utils.labels import encode_labels, group_means, stratified_folds
from clipdebias.metrics.finding import Finding
from clipdebias.metrics.plots import GREY, RED, bars, heat_map, paired_bars
from clipdebias.projection import project_out
from clipdebias.projection.zero_shot import class_prototypes, zero_shot

Prompts = Mapping[str, Any]  # each name's vector, or several to average


def prompt_gap(
    first: Any, second: Any, prompts: Prompts, controls: Prompts | None = None
) -> Finding:
    """How much closer each prompt is to the first set of images than to the second.

    Columns: `gap` in mean cosine with its 95% interval (`low`, `high`), `effect_size` (Cohen's d),
    `auc`, and `control`. Any two sets differ somewhat for any prompt, so give `controls` that
    have nothing to do with either; `beyond_controls` says if a gap's interval clears all theirs.
    """
    names = [*prompts, *(controls or {})]
    vectors = class_prototypes([*prompts.values(), *(controls or {}).values()])
    a, b = (_cosines(X, name, vectors) for X, name in ((first, "first"), (second, "second")))
    if min(len(a), len(b)) < 2:
        raise ValueError("first and second must each have two images or more")
    gap = a.mean(axis=0) - b.mean(axis=0)
    low, high = ttest_ind(a, b, equal_var=False).confidence_interval()
    spread = np.sqrt((len(a) * a.var(axis=0) + len(b) * b.var(axis=0)) / (len(a) + len(b) - 2))
    is_control = np.arange(len(names)) >= len(prompts)
    columns = {"gap": gap, "low": low, "high": high, "effect_size": gap / spread}
    columns |= {"auc": _auc(a, b), "control": is_control}
    if controls:
        columns["beyond_controls"] = (low > gap[is_control].max()) | (high < gap[is_control].min())
    table = pd.DataFrame(columns, names)
    label = "cosine to the first set, less the second\n(95% interval; controls in grey)"
    style = {"xerr": high - gap, "color": np.where(is_control, GREY, RED)}
    return Finding(table, partial(bars, table["gap"], label=label, **style))


def prompt_class_map(X: Any, y: Any, prompts: Prompts) -> Finding:
    """Each prompt's mean cosine to each class, less its mean over the classes."""
    cosines = _cosines(X, "X", class_prototypes(list(prompts.values())))
    classes, codes = encode_labels(y, "y", len(cosines))
    means = group_means(cosines, codes)
    table = pd.DataFrame((means - means.mean(axis=0)).T, list(prompts), classes)
    return Finding(table, partial(heat_map, table, title="Cosine, less the prompt's mean"))


def class_signal_removed(X: Any, y: Any, directions: Prompts) -> Finding:
    """The share of the variance between class means that projecting out each entry would remove.

    An entry is (d,) or (k, d). `random` is what as many random directions would be expected to.
    """
    rows = _checked(X, "X")
    means = group_means(rows, encode_labels(y, "y", len(rows))[1])
    signal = means - means.mean(axis=0)
    if not signal.any():
        raise ValueError("y must have two classes or more, whose means differ")
    shares = {
        name: (
            np.linalg.matrix_rank(as_matrix(B, name)) / rows.shape[1],
            1 - np.square(project_out(signal, B)).sum() / np.square(signal).sum(),
        )
        for name, B in directions.items()
    }
    table = pd.DataFrame.from_dict(shares, orient="index", columns=["random", "removed"])
    return Finding(table, partial(paired_bars, table, label="share of the class signal"))


def compare_directions(
    X: Any, concept: Any, prompts: Mapping[Any, Any], *, seed: int = 0
) -> Finding:
    """A concept's direction from two prompts, against its direction from labelled images.

    `concept` has one of the two keys of `prompts` for each row. Half of the rows give the image
    direction. On the other half, `auc` is how well each direction detects the concept, and
    `gap_removed` how much of the squared gap between its two means goes when it is projected out.
    """
    rows = unit(_checked(X, "X"))
    values, codes = encode_labels(concept, "concept", len(rows))
    if len(values) != 2 or set(values) != set(prompts) or np.bincount(codes).min() < 2:
        raise ValueError(f"concept must have two rows or more of each of two keys: {list(prompts)}")
    text = np.diff(class_prototypes([prompts[value] for value in values]), axis=0)[0]
    require_same_width(X=rows.shape, prompts=text.shape)
    held = stratified_folds(codes, 2, np.random.RandomState(seed)) == 0
    image, gap = (np.diff(group_means(rows[h], codes[h]), axis=0)[0] for h in (~held, held))
    both = unit(np.stack([text, image]))
    columns = {
        "auc": _auc(*(rows[held & (codes == code)] @ both.T for code in (1, 0))),
        "gap_removed": (both @ unit(gap)) ** 2,
        "cosine_to_image": both @ both[1],
    }
    table = pd.DataFrame(columns, ["text", "image"])
    return Finding(table, partial(paired_bars, table.T.iloc[:2], label="on held-out images"))


def prediction_changes(
    whole: Any, without: Any, class_embeddings: Prompts, y: Any, *, attribute: Any = None
) -> Finding:
    """For each class or group, the zero-shot predictions that change when the background goes.

    `without` holds the same images without their backgrounds. Columns: `count`, how many
    `changed`, were `fixed` or `broken`, and the accuracy `before` and `after`. The changed rows'
    numbers are in `table.attrs["changed_rows"]`.
    """
    names, prompts = np.array(list(class_embeddings), object), list(class_embeddings.values())
    before, after = (names[zero_shot(X, prompts)] for X in (whole, without))
    if len(before) != len(after):
        raise ValueError(f"whole has {len(before)} rows, but without has {len(after)}")
    classes, codes = encode_labels(y, "y", len(before))
    if unknown := [label for label in classes if label not in class_embeddings]:
        raise ValueError(f"class_embeddings has no prompt for {unknown[0]!r}")
    keys = [truth := np.array(classes, object)[codes]]
    if attribute is not None:
        values, codes = encode_labels(attribute, "attribute", len(before))
        keys.append(pd.Series(values).to_numpy()[codes])
    was, now = before == truth, after == truth
    events = {"count": 1, "changed": before != after, "fixed": now & ~was, "broken": was & ~now}
    table = pd.DataFrame(events | {"before": was, "after": now}).groupby(keys).sum()
    table[["before", "after"]] = table[["before", "after"]].div(table["count"], axis=0)
    table.attrs["changed_rows"] = np.flatnonzero(before != after).tolist()
    accuracies = table[["before", "after"]].set_axis(["with background", "without"], axis=1)
    return Finding(table, partial(paired_bars, accuracies, label="zero-shot accuracy"))


def _checked(X: Any, name: str) -> np.ndarray:
    rows = as_matrix(X, name)
    require_finite(rows, name)
    return rows


def _cosines(X: Any, name: str, vectors: np.ndarray) -> np.ndarray:
    rows = _checked(X, name)
    require_same_width(**{name: rows.shape, "prompts": vectors.shape})
    return (unit(rows) @ vectors.T).astype(float)


def _auc(positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
    wins = mannwhitneyu(positive, negative, method="asymptotic").statistic
    return wins / len(positive) / len(negative)
