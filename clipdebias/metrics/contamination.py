"""What else a prompt or a direction stands for, besides the thing that it names."""

from collections.abc import Hashable, Mapping
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import mannwhitneyu, ttest_ind

from clipdebias._utils.arrays import as_matrix, require_finite, require_same_width, unit
from clipdebias._utils.labels import encode_labels, group_means, stratified_folds
from clipdebias.metrics.finding import Finding
from clipdebias.metrics.plots import GREY, RED, bars, heat_map, paired_bars
from clipdebias.projection import project_out
from clipdebias.projection.zero_shot import class_prototypes, zero_shot

Prompts = Mapping[str, ArrayLike]  # each name's vector, or several to average


def prompt_gap(
    first: ArrayLike, second: ArrayLike, prompts: Prompts, controls: Prompts | None = None
) -> Finding:
    """How much closer each prompt is to the first set of images than to the second.

    Parameters
    ----------
    first, second : (n, d) and (m, d) arrays or tensors
        The two sets' embeddings, with two rows or more in each.
    prompts : mapping
        Each name's (d,) embedding, or (k, d) to average, as `Encoder.named_texts` gives.
    controls : mapping, optional
        Prompts that have nothing to do with either set. Give some, as any two sets differ
        somewhat for any prompt.

    Returns
    -------
    Finding
        A row for each prompt, with the `gap` in mean cosine, its 95% interval (`low`, `high`),
        `effect_size` (Cohen's d), `auc` and `control`. With controls, `beyond_controls` says
        whether the interval clears all their gaps.

    Examples
    --------
    >>> import numpy as np
    >>> from clipdebias.metrics import prompt_gap
    >>> grass, teacup, animal = np.eye(3)
    >>> noise = np.random.default_rng(0).normal(0, 0.1, (2, 50, 3))
    >>> cows, camels = animal + grass + noise[0], animal + noise[1]
    >>> gaps = prompt_gap(cows, camels, {"grass": grass}, controls={"teacup": teacup})
    >>> gaps.table["beyond_controls"].to_dict()
    {'grass': True, 'teacup': False}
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


def prompt_class_map(X: ArrayLike, y: ArrayLike, prompts: Prompts) -> Finding:
    """Which class each prompt leans to.

    Parameters
    ----------
    X : (n, d) array or tensor
        The images' embeddings.
    y : (n,) labels
        Their classes.
    prompts : mapping
        Each name's (d,) embedding, or (k, d) to average, as `Encoder.named_texts` gives.

    Returns
    -------
    Finding
        A row for each prompt and a column for each class: the prompt's mean cosine to the class,
        less its mean over the classes.

    Examples
    --------
    >>> from clipdebias.metrics import prompt_class_map
    >>> prompt_class_map([[1, 0], [0, 1]], ["cow", "camel"], {"grass": [1, 0]})
           camel   cow
    grass -0.500 0.500
    """
    cosines = _cosines(X, "X", class_prototypes(list(prompts.values())))
    classes, codes = encode_labels(y, "y", len(cosines))
    means = group_means(cosines, codes)
    table = pd.DataFrame((means - means.mean(axis=0)).T, list(prompts), classes)
    return Finding(table, partial(heat_map, table, title="Cosine, less the prompt's mean"))


def class_signal_removed(X: ArrayLike, y: ArrayLike, directions: Prompts) -> Finding:
    """The share of the variance between class means that projecting out each entry would remove.

    Parameters
    ----------
    X : (n, d) array or tensor
        The images' embeddings.
    y : (n,) labels
        Their classes.
    directions : mapping
        Each name's (d,) direction, or (k, d) to project out together.

    Returns
    -------
    Finding
        A row for each name, with the share `removed`, and the share that as many `random`
        directions would be expected to remove.

    Examples
    --------
    >>> from clipdebias.metrics import class_signal_removed
    >>> X = [[1, 0, 0, 0], [0, 1, 0, 0]]
    >>> class_signal_removed(X, ["cow", "camel"], {"grass": [1, 0, 0, 0]})
           random  removed
    grass   0.250    0.500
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


def compare_directions[Label: Hashable](
    X: ArrayLike, concept: ArrayLike, prompts: Mapping[Label, ArrayLike], *, seed: int = 0
) -> Finding:
    """A concept's direction from two prompts, against its direction from labelled images.

    Half of the rows give the image direction, and both directions are scored on the other half.

    Parameters
    ----------
    X : (n, d) array or tensor
        The images' embeddings.
    concept : (n,) labels
        One of the two keys of `prompts` for each row.
    prompts : mapping
        The embedding of a prompt for each of the concept's two values.
    seed : int
        Decides the halves.

    Returns
    -------
    Finding
        The rows "text" and "image". `auc` is how well the direction detects the concept,
        `gap_removed` how much of the squared gap between its two means goes when the direction is
        projected out, and `cosine_to_image` its cosine to the image direction.

    Examples
    --------
    >>> from clipdebias.metrics import compare_directions
    >>> X, time = [[1, 0], [1, 0], [-1, 0], [-1, 0]], ["day", "day", "night", "night"]
    >>> compare_directions(X, time, {"day": [1, 1], "night": [-1, -1]})
            auc  gap_removed  cosine_to_image
    text  1.000        0.500            0.707
    image 1.000        1.000            1.000
    """
    rows = unit(_checked(X, "X"))
    values, codes = encode_labels(concept, "concept", len(rows))
    if len(values) != 2 or set(values) != set(prompts) or np.bincount(codes).min() < 2:
        raise ValueError(f"concept must have two rows or more of each of two keys: {list(prompts)}")
    in_order = [prompts[key] for key in sorted(prompts, key=values.index)]
    text = np.diff(class_prototypes(in_order), axis=0)[0]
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
    whole: ArrayLike,
    without: ArrayLike,
    class_embeddings: Prompts,
    y: ArrayLike,
    *,
    attribute: ArrayLike | None = None,
) -> Finding:
    """For each class or group, the zero-shot predictions that change when the background goes.

    Parameters
    ----------
    whole : (n, d) array or tensor
        The images' embeddings.
    without : (n, d) array or tensor
        Those of the same images without their backgrounds.
    class_embeddings : mapping
        Each class's prompt embedding, or several to average.
    y : (n,) labels
        The true classes.
    attribute : (n,) labels, optional
        With it, the table has a row for each (class, attribute) group.

    Returns
    -------
    Finding
        The `count` of images, how many `changed`, were `fixed` or `broken`, and the accuracy
        `before` and `after`. The changed rows' numbers are in `table.attrs["changed_rows"]`.

    Examples
    --------
    >>> from clipdebias.metrics import prediction_changes
    >>> cow, camel = [1, 0], [0, 1]
    >>> classes = {"cow": cow, "camel": camel}
    >>> prediction_changes([cow, camel], [cow, cow], classes, ["cow", "cow"])
         count  changed  fixed  broken  before  after
    cow      2        1      1       0   0.500  1.000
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


def _checked(X: ArrayLike, name: str) -> np.ndarray:
    rows = as_matrix(X, name)
    require_finite(rows, name)
    return rows


def _cosines(X: ArrayLike, name: str, vectors: np.ndarray) -> np.ndarray:
    rows = _checked(X, name)
    require_same_width(**{name: rows.shape, "prompts": vectors.shape})
    return (unit(rows) @ vectors.T).astype(float)


def _auc(positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
    wins = mannwhitneyu(positive, negative, method="asymptotic").statistic
    return wins / len(positive) / len(negative)
