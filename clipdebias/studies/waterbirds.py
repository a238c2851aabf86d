"""The Waterbirds experiment of Dai and Joshi (2024), on embeddings."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
from sklearn.base import clone

from clipdebias.datasets.pools import Pool
from clipdebias.datasets.waterbirds import BACKGROUNDS, CLASSES, Waterbirds
from clipdebias.encoding.results import Parts
from clipdebias.probes import ZeroShotClassifier
from clipdebias.projection import project_out
from clipdebias.studies.benchmark import Benchmark
from clipdebias.studies.projections import Projections
from clipdebias.studies.results import Result

SIZES = (1, 3, 10)
NATURE_SIZES = (*SIZES, 20)


@dataclass(frozen=True)
class Embeddings:
    """What the experiment runs on. A row whose input is None is reported as not run."""

    images: np.ndarray  # every image
    texts: Callable[[Sequence[str]], np.ndarray]
    pool: np.ndarray | None = None
    own_backgrounds: np.ndarray | None = None  # the test images'
    foregrounds: np.ndarray | None = None  # the test images'
    train_foregrounds: np.ndarray | None = None
    parts: Parts | None = None  # every image's


@dataclass
class Experiment:
    """Every head is fitted on unprojected embeddings and scored on the test split."""

    data: Waterbirds
    embeddings: Embeddings
    pool: Pool | None = None
    stand_ins: Mapping[str, str] = field(default_factory=dict)  # Waterbirds' scene: the pool's
    draws: int = 10

    def __post_init__(self) -> None:
        data = self.data
        benchmark = Benchmark(self.embeddings.images, data.label, data.background, data.split)
        self.projections = Projections(benchmark, self.draws)
        self.test, self.X, self.score = benchmark.test, self.projections.X, benchmark.score

    def run(self) -> list[Result]:
        parts = self._baselines, self._texts, self._photos, self._own, self.projections.reweighted
        return [result for part in parts for result in part()]

    def _baselines(self) -> Iterator[Result]:
        prompts = self.embeddings.texts([f"a photo of a {name}" for name in CLASSES])
        prompted = ZeroShotClassifier(dict(zip(CLASSES, prompts, strict=True))).fit()
        yield self.score("zero-shot", [prompted.predict(self.X)], fit="none")
        clean = project_out(self.X, self._class_prompts())
        source = "zero-shot, land and water prompts projected out"
        yield self.score(source, [prompted.predict(clean)], 2, fit="none")
        yield self.projections.unprojected()
        noise = np.random.default_rng(0).standard_normal((1000, self.X.shape[1]), np.float32)
        runs = self.projections.drawn(source="random", pool=noise, k=SIZES[-1])
        yield self.score("control: random directions", runs, SIZES[-1])

    def _texts(self) -> Iterator[Result]:
        scene, predict = self.data.scene[self.test], self.projections.predict
        scenes = np.unique(scene)
        scene_prompts = self.embeddings.texts([f"a photo of {s}".replace("_", " ") for s in scenes])
        for level, prompts, names, truth in (
            ("class", self._class_prompts(), BACKGROUNDS, self.data.background[self.test]),
            ("subclass", scene_prompts, scenes, scene),
        ):
            everything = predict(source="all", pool=prompts)
            yield self.score(f"text: every {level} prompt", [everything], len(prompts))
            own = predict(0, truth, source="matched", pool=prompts, pool_labels=names, k=1)
            yield self.score(f"text: same {level}", [own], 1, oracle=level)

    def _photos(self) -> Iterator[Result]:
        kind = self.pool.kind if self.pool else np.array([], str)
        scene = self.pool.scene if self.pool else kind
        nature = kind != "places"
        for k in SIZES:
            yield self.score("random Places images", self._drawn(~nature, k), k)
        for k in NATURE_SIZES:
            yield self.score("random nature images", self._drawn(nature, k), k)
        yield self.score("nearest pool images", self._drawn(np.ones_like(nature), 3, "nearest"), 3)
        true_scenes = np.array([self.stand_ins.get(s, s) for s in self.data.scene[self.test]])
        for level, offered, truth in (
            ("class", kind, self.data.background[self.test]),
            ("subclass", scene, true_scenes),
        ):
            for k in SIZES:
                runs = self._drawn(nature, k, "matched", offered[nature], truth)
                yield self.score(f"same {level}", runs, k, oracle=level)

    def _own(self) -> Iterator[Result]:
        erm, parts, train = self.projections.erm, self.embeddings.parts, self.data.split == "train"
        backgrounds, foregrounds = self.embeddings.own_backgrounds, self.embeddings.foregrounds
        runs = [] if backgrounds is None else [erm.predict(self.X, background=backgrounds)]
        yield self.score("the image's own background", runs, oracle="pixels")
        if parts:  # not in the study, and not renormalised
            clean = project_out(self.X, parts.background[self.test, None])
            yield self.score("the background that `separate` estimates", [erm.head_.predict(clean)])
            (X, y, _), own = self.projections.data.rows(train), parts.background
            mended = clone(erm).fit(X, y, background=own[train])
            runs = [mended.predict(self.X, background=own[self.test])]
            yield self.score("the same, with the intercept set again", runs)
        runs = [] if foregrounds is None else [erm.head_.predict(foregrounds)]
        yield self.score("background masked away in test only", runs, oracle="pixels")
        if foregrounds is not None and (masked := self.embeddings.train_foregrounds) is not None:
            runs = [clone(erm.head_).fit(masked, self.data.label[train]).predict(foregrounds)]
        name = "background masked away, no projection"
        yield self.score(name, runs, fit="class and pixels", oracle="pixels")

    def _class_prompts(self) -> np.ndarray:
        return self.embeddings.texts([f"a photo of {name} background" for name in BACKGROUNDS])

    def _drawn(
        self,
        part: np.ndarray,
        k: int,
        source: str = "random",
        offered: np.ndarray | None = None,
        truth: np.ndarray | None = None,
    ) -> Iterator[np.ndarray]:
        """Predictions for each draw from a part of the pool; none if that part cannot supply k."""
        needs = [part.sum()] if truth is None else [np.sum(offered == name) for name in set(truth)]
        if self.embeddings.pool is not None and min(needs) >= k:
            pool = self.embeddings.pool[part]
            runs = self.projections.drawn(truth, source=source, pool=pool, pool_labels=offered, k=k)
            yield from islice(runs, 1 if source == "nearest" else None)
