"""The Waterbirds experiment of Dai and Joshi (2024), on embeddings."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from tqdm import tqdm

from clipdebias.datasets.pools import Pool
from clipdebias.datasets.waterbirds import BACKGROUNDS, CLASSES, Waterbirds
from clipdebias.encoding.results import Parts
from clipdebias.metrics import group_report, group_shares
from clipdebias.probes import DFR, DebiasedProbe, LinearProbe, ProjectedProbe, ZeroShotClassifier
from clipdebias.projection import project_out
from clipdebias.studies.results import Result

ERM_C = 300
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
        self.train, self.test = self.data.split == "train", self.data.split == "test"
        self.X = self.embeddings.images[self.test]
        self.weights = group_shares(
            self.data.label[self.train], attribute=self.data.background[self.train]
        )
        self.erm = self._fit(ProjectedProbe(LinearProbe(C=ERM_C), source="own"), "train")
        prompts = self.embeddings.texts([f"a photo of a {name}" for name in CLASSES])
        self.prompted = ZeroShotClassifier(dict(zip(CLASSES, prompts, strict=True))).fit()

    def run(self) -> list[Result]:
        sections = self._zero_shot, self._texts, self._photos, self._own, self._group_labelled
        results = (result for section in (*sections, self._separated) for result in section())
        return list(tqdm(results, desc="Scoring", unit="row", delay=2))

    def _zero_shot(self) -> Iterator[Result]:
        yield self._score("zero-shot", None, [self.prompted.predict(self.X)], fit="none")
        clean = project_out(self.X, self._class_prompts())
        source = "zero-shot, land and water prompts projected out"
        yield self._score(source, 2, [self.prompted.predict(clean)], fit="none")
        yield self._score("none (ERM head)", None, [self.erm.head_.predict(self.X)])

        for k in SIZES:
            noises = (
                np.random.default_rng(seed).standard_normal((1000, self.X.shape[1]), np.float32)
                for seed in range(self.draws)
            )
            runs = (
                self._predict(seed, source="random", pool=n, k=k) for seed, n in enumerate(noises)
            )
            yield self._score("control: random directions", k, runs)

    def _texts(self) -> Iterator[Result]:
        scene = self.data.scene[self.test]
        scenes = np.unique(scene)
        scene_prompts = self.embeddings.texts([f"a photo of {s}".replace("_", " ") for s in scenes])
        for level, prompts, names, truth in (
            ("class", self._class_prompts(), BACKGROUNDS, self.data.background[self.test]),
            ("subclass", scene_prompts, scenes, scene),
        ):
            everything = self._predict(0, source="all", pool=prompts)
            yield self._score(f"text: every {level} prompt", len(prompts), [everything])
            own = self._predict(0, truth, source="matched", pool=prompts, pool_labels=names, k=1)
            yield self._score(f"text: same {level}", 1, [own], oracle=level)

    def _photos(self) -> Iterator[Result]:
        kind = self.pool.kind if self.pool else np.array([], str)
        scene = self.pool.scene if self.pool else kind
        nature = kind != "places"
        for k in SIZES:
            yield self._score("random Places images", k, self._drawn(~nature, k))
        for k in NATURE_SIZES:
            yield self._score("random nature images", k, self._drawn(nature, k))
        for k in SIZES:
            runs = self._drawn(np.ones_like(nature), k, source="nearest")
            yield self._score("nearest pool images", k, runs)
        true_scenes = [self.stand_ins.get(name, name) for name in self.data.scene[self.test]]
        for level, offered, truth in (
            ("class", kind, self.data.background[self.test]),
            ("subclass", scene, true_scenes),
        ):
            for k in SIZES:
                runs = self._drawn(nature, k, "matched", offered[nature], truth)
                yield self._score(f"same {level}", k, runs, oracle=level)

    def _own(self) -> Iterator[Result]:
        backgrounds, foregrounds = self.embeddings.own_backgrounds, self.embeddings.foregrounds
        runs = [] if backgrounds is None else [self.erm.predict(self.X, background=backgrounds)]
        yield self._score("the image's own background", None, runs, oracle="pixels")
        runs = [] if foregrounds is None else [self.erm.head_.predict(foregrounds)]
        yield self._score("background masked away, no projection", None, runs, oracle="pixels")

    def _group_labelled(self) -> Iterator[Result]:
        for strength in 10, 1, None:
            head = self._fit(LinearProbe(C=strength, balance="groups"), "train", with_groups=True)
            name = f"group-reweighted head, C {f'= {strength}' if strength else 'by CV'}"
            select = "fixed" if strength else "groups (train)"
            runs = [head.predict(self.X)]
            yield self._score(name, None, runs, fit="groups (train)", select=select)
        seeds = range(self.draws)
        heads = (self._fit(DFR(random_state=s), "validation", with_groups=True) for s in seeds)
        labels = "groups (validation)"
        yield self._score(
            "DFR", None, (h.predict(self.X) for h in heads), fit=labels, select=labels
        )

    def _separated(self) -> Iterator[Result]:
        """Rows that are not in the study: they need no pool, masks or group labels."""
        if (parts := self.embeddings.parts) is None:
            return
        runs = [self.prompted.predict(parts.debiased[self.test])]
        yield self._score("separate: zero-shot", None, runs, fit="none")
        runs = [self.erm.head_.predict(project_out(self.X, parts.background[self.test, None]))]
        yield self._score("separate: ERM head, estimated background", None, runs)
        label, background = self.data.label[self.train], parts.background[self.train]
        for name, X in ("whole", parts.whole), ("foreground", parts.foreground):
            heads = (
                DebiasedProbe(random_state=seed).fit(X[self.train], label, background=background)
                for seed in range(self.draws)
            )
            predictions = (head.predict(X[self.test]) for head in heads)
            method = f"separate: DebiasedProbe on {name}"
            yield self._score(method, None, predictions, select="class (train)")

    def _class_prompts(self) -> np.ndarray:
        return self.embeddings.texts([f"a photo of {name} background" for name in BACKGROUNDS])

    def _fit(self, head: Any, split: str, with_groups: bool = False) -> Any:
        rows = self.data.split == split
        attribute = self.data.background[rows] if with_groups else None
        return head.fit(self.embeddings.images[rows], self.data.label[rows], attribute=attribute)

    def _drawn(
        self,
        part: np.ndarray,
        k: int,
        source: str = "random",
        offered: Any = None,
        truth: Any = None,
    ) -> Iterator[np.ndarray]:
        """Predictions for each draw from a part of the pool; none if that part cannot supply k."""
        needs = [part.sum()] if truth is None else [(offered == name).sum() for name in set(truth)]
        if self.embeddings.pool is not None and min(needs) >= k:
            settings = {
                "source": source,
                "pool": self.embeddings.pool[part],
                "pool_labels": offered,
            }
            for seed in range(1 if source == "nearest" else self.draws):
                yield self._predict(seed, truth, k=k, **settings)

    def _predict(self, seed: int, truth: Any = None, **settings: Any) -> np.ndarray:
        """The ERM head's predictions, after a projection with these settings."""
        probe = copy(self.erm).set_params(random_state=seed, **settings)
        return probe.predict(self.X, attribute=truth)

    def _score(
        self,
        source: str,
        k: int | None,
        runs: Iterable[np.ndarray],
        *,
        fit: str = "class (train)",
        select: str = "fixed",
        oracle: str | None = None,
    ) -> Result:
        label, background = self.data.label[self.test], self.data.background[self.test]
        reports = [group_report(label, r, attribute=background, weights=self.weights) for r in runs]
        return Result(source, k, reports, fit, select, oracle)
