"""The search for attributes that nobody named."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, count

import numpy as np

from clipdebias._utils.classes import Classes
from clipdebias._utils.labels import capped_sample
from clipdebias.discovery.clues import Clues
from clipdebias.discovery.gate import Gate
from clipdebias.discovery.leaning import Leaning
from clipdebias.discovery.mixtures import fit_mixtures, whitening
from clipdebias.discovery.naming import Namer, Naming
from clipdebias.discovery.suspects import Suspect
from clipdebias.discovery.vocabulary import WORDS

_MOST_ROWS, _ROWS_PER_CLASS = 6000, 30
_MOST_CONCEPTS = 6
_TRIES = 500  # a bound on the splits that one search looks at
_WORDS_PER_TOPIC = 0.2  # the share of each topic's words that seed a search
_STATISTIC_WEIGHT = 3.0  # of a pixel statistic, against one dimension of an embedding
_SAME = 0.55  # the correlation within classes, above which two splits are one thing


@dataclass(eq=False)
class _View:
    """Features of every row, less the effects of what has been found."""

    features: np.ndarray
    axes: int
    probes: np.ndarray  # directions along which a search may start


def hidden_concepts(clues: Clues, learnt: np.ndarray, seed: int) -> Iterator[Suspect]:
    """One at a time, the clearest first. Each is taken out before the search goes on."""
    rows, most = np.flatnonzero(learnt), max(_MOST_ROWS, _ROWS_PER_CLASS * len(clues.names))
    rows = rows[capped_sample(clues.classes[rows], most, np.random.RandomState(seed))]
    namer, views = Namer(clues, rows), _views(clues, rows)
    classes, candidates = namer.classes, []
    if leaning := None if clues.answers is None else Leaning(clues, rows):
        for view in views:
            view.probes = np.vstack([view.probes, _swaying(view.features[rows], leaning)])
    unnamed = chain([Naming.name], (f"{Naming.name} {number}" for number in count(2)))
    for _ in range(_MOST_CONCEPTS):
        splits = [split for view in views for split in _splits(view, rows, clues)]
        X = views[0].features[rows]
        gate = Gate(X @ whitening(X, classes, views[0].axes), namer, leaning)
        seen = np.empty((0, len(rows)))
        for separation, has in sorted(splits, key=lambda split: -split[0]):
            if np.abs(seen @ (contrast := _contrast(has[rows], classes))).max(initial=0) < 0.85:
                seen = np.vstack([seen, contrast])
                if passed := gate(has[rows], separation):
                    candidates.append((*passed, separation, has, contrast))
        if not candidates:
            return
        _, naming, separation, has, contrast = max(candidates, key=lambda candidate: candidate[0])
        candidates = [other for other in candidates if abs(other[-1] @ contrast) < _SAME]
        for view in views:
            view.features -= np.outer(has, classes.effect(has[rows], view.features[rows]))
        values, told = 1 * (has != naming.is_reversed), (naming.words, naming.topic)
        # Suspects of one name are merged, which those that nothing could name must not be.
        name = naming.name if naming.topic else next(unnamed)
        yield Suspect(name, naming.source, values, naming.levels, *told, _TRIES, separation)


def _views(clues: Clues, rows: np.ndarray) -> list[_View]:
    """The embedding; that with the pixel statistics; and the background alone."""
    classes, width = Classes(clues.classes[rows], len(clues.names)), clues.whole.shape[1]
    whole = np.asarray(clues.whole, np.float32) - clues.whole[rows].mean(axis=0, dtype=np.float32)
    probes = [np.empty((0, width)), *(p[None] for p in clues.prompts.values())]
    if clues.words is not None:
        words = clues.words - clues.words.mean(axis=0)
        scores = whole[rows] @ words.T
        reach = np.ptp(classes.means(scores), axis=0) / (classes.centred(scores).std(axis=0) + 1e-9)
        topics = np.array([word.topic for word in WORDS])
        for its in (np.flatnonzero(topics == topic) for topic in dict.fromkeys(topics)):
            probes.append(
                words[its[np.argsort(-reach[its])[: 2 + int(_WORDS_PER_TOPIC * len(its))]]]
            )
    views = [_View(whole, 128, np.vstack(probes))]
    if clues.statistics is not None:
        statistics = clues.statistics - clues.statistics[rows].mean(axis=0)
        scale = classes.centred(statistics[rows]).std(axis=0) + 1e-3
        statistics *= _STATISTIC_WEIGHT * classes.centred(whole[rows]).std() / scale
        joined = np.hstack([whole, statistics])
        views.append(_View(joined, 128, np.eye(joined.shape[1])[width:]))
    if clues.parts is not None:
        behind = clues.parts.background - clues.parts.background[rows].mean(axis=0)
        views.append(_View(behind, 32, np.empty((0, width))))
    return views


def _swaying(X: np.ndarray, leaning: Leaning) -> np.ndarray:
    """The directions along which a model's answers, and its errors, change within classes."""
    within = leaning.classes.centred(X)
    axes = np.linalg.svd(leaning.excess.T @ within, full_matrices=False)[2]
    return np.vstack([axes[: min(8, len(leaning.classes.sizes) - 1)], leaning.is_wrong @ within])


def _splits(view: _View, rows: np.ndarray, clues: Clues) -> list[tuple[float, np.ndarray]]:
    """Each split's separation and sides, from probes, main axes and directions between classes."""
    X, classes = view.features[rows], Classes(clues.classes[rows], len(clues.names))
    axes, means = whitening(X, classes, view.axes), classes.means(X)
    between = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[2][: len(means) - 1]
    starts = np.vstack([view.probes, axes.T[: view.axes // 8], between[:8], means[:8]])
    scores, white = X @ starts.T.astype(np.float32), X @ axes
    middles = (classes.means(scores).max(axis=0) + classes.means(scores).min(axis=0)) / 2
    early = fit_mixtures(white, classes, scores > middles, 8)
    # Most starts have met or come to nothing by now.
    order = np.argsort(-early.separation)[: (early.separation > 2.5).sum()]
    contrasts = _contrast(early.has[:, order], classes)
    is_repeat = np.triu(np.abs(contrasts @ contrasts.T) > 0.95, 1).any(axis=0)
    fits = fit_mixtures(white, classes, early.has[:, order[~is_repeat]], 16)
    has = view.features @ (axes @ fits.weights) + fits.offsets[clues.classes] > 0
    has[rows] = fits.has > 0.5
    return list(zip(fits.separation.tolist(), has.T, strict=True))


def _contrast(has: np.ndarray, classes: Classes) -> np.ndarray:
    """Unit rows whose products are correlations within classes."""
    centred = classes.centred(has.astype(np.float32))
    return (centred / (np.linalg.norm(centred, axis=0) + 1e-9)).T
