"""Every method on one benchmark, in order of the labels that it needs."""

import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.base import clone
from tqdm import tqdm

from clipdebias import probes
from clipdebias._utils.labels import encode_labels, stratified_folds
from clipdebias.encoding.encoder import Encoder
from clipdebias.probes.base import Head
from clipdebias.studies.benchmark import Benchmark
from clipdebias.studies.published import published_method
from clipdebias.studies.results import section
from clipdebias.studies.wordings import Wording

Grid = Mapping[str, Sequence]
_BY_GROUPS, _BY_CLASS = "groups (validation)", "class"
STRENGTHS = {"C": (0.1, 0.3, 1, 3, 10, 30)}
_DECAYS = {"weight_decay": (0.03, 0.1, 0.3)}


@dataclass(frozen=True)
class Entry:
    """`fit` takes a seed and returns a head, which `predict` applies to the test rows."""

    name: str
    fit: Callable[[int], Head]
    fit_labels: str
    select: str = "fixed"
    predict: Callable[..., np.ndarray] | None = None
    tune: Callable[[], object] = field(default=lambda: None)  # run once, and not timed
    oracle: str | None = None
    is_random: bool = True


@dataclass
class Leaderboard:
    dataset: str
    data: Benchmark
    encoder: Encoder
    wording: Wording
    seeds: int = 3
    close_ups: Callable[[], np.ndarray] | None = None  # called only if a row needs them

    def run(self, methods: Sequence[str] = ()) -> str:
        """As Markdown. With `methods`, only the rows whose names start with one of them."""
        entries = [*self._without_labels(), *self._with_classes(), *self._with_groups()]
        starts = tuple(name.casefold() for name in methods) or ""
        if not (wanted := [entry for entry in entries if entry.name.casefold().startswith(starts)]):
            raise ValueError(f"the methods are {', '.join(dict.fromkeys(e.name for e in entries))}")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # of small groups, many times over
            rows = [self._row(entry) for entry in tqdm(wanted, "Fitting", unit="method", delay=2)]
        return section(
            "Leaderboard",
            rows,
            f"Percent, on {self.data.test.sum():,} test images. ± is the standard deviation over "
            f"{self.seeds} seeds, and the interval is that of the test sample.",
            "Fit, Select and Predict give the labels used, which are train's unless stated. To "
            "select by class, a published method holds out a fifth of train for its worst class.",
            "Seconds are for one fit with the chosen settings. † is not checked against its paper.",
        )

    def _row(self, entry: Entry) -> dict[str, str]:
        entry.tune()
        started = time.perf_counter()
        heads = [entry.fit(seed) for seed in range(self.seeds if entry.is_random else 1)]
        seconds = (time.perf_counter() - started) / len(heads)
        X = self.data.X[self.data.test]
        runs = [entry.predict(head) if entry.predict else head.predict(X) for head in heads]
        result = self.data.score(
            entry.name, runs, fit=entry.fit_labels, select=entry.select, oracle=entry.oracle
        )
        published = published_method(self.dataset, self.encoder.model, entry.name)
        is_as_published = entry.select != _BY_CLASS
        return result.cells(Seconds=f"{seconds:.1f}", Published=published * is_as_published)

    def _without_labels(self) -> Iterator[Entry]:
        data, words = self.data, self.wording
        X, _, attribute = data.rows(data.train)
        fixed = partial(Entry, fit_labels="none", is_random=False)

        def orthogonal(head: Callable[..., Head], **more: np.ndarray) -> Head:
            spurious = self.encoder.texts(words.orth_spurious)
            return head(
                self.encoder.named_texts(words.orth_classes), spurious=spurious, **more
            ).fit()

        def roboshot(_: int) -> Head:
            harmful, helpful = (self._pairs(p, False) for p in (words.harmful, words.helpful))
            return probes.RoboShot(
                self.encoder.named_texts(words.roboshot_classes), harmful=harmful, helpful=helpful
            ).fit()

        def tie(given: np.ndarray | None) -> Head:
            values = self.encoder.named_texts(words.tie_attributes)
            return probes.TIE(self.encoder.named_texts(words.tie_classes), spurious=values).fit(
                X, attribute=given
            )

        classes = self.encoder.named_texts(words.classes)
        yield fixed("zero-shot", lambda _: probes.ZeroShotClassifier(classes).fit())
        yield fixed("Orth-Proj", lambda _: orthogonal(probes.OrthProj))
        yield fixed(
            "Orth-Cali", lambda _: orthogonal(probes.OrthCali, pairs=self._pairs(words.orth_pairs))
        )
        yield fixed("RoboShot", roboshot)
        yield fixed("TIE*", lambda _: tie(None))
        rows, hint = (
            data.X,
            dict[str, Any](attribute=self.encoder.named_texts(words.attributes) or None),
        )
        if parts := data.parts:
            rows, hint = parts.debiased, {"background": parts.background[data.train]}
            yield fixed(
                "zero-shot on `parts.debiased` (ours)",
                lambda _: probes.ZeroShotClassifier(classes).fit(),
                predict=lambda head: head.predict(rows[data.test]),
            )

        def corrected(every_class: bool, seed: int) -> Head:
            head = probes.DebiasedZeroShot(classes, every_class=every_class, random_state=seed)
            return head.fit(rows[data.train], **hint)

        for every_class, how in (False, ""), (True, ", `every_class=True`"):
            yield Entry(
                f"DebiasedZeroShot (ours){how}",
                partial(corrected, every_class),
                "none",
                predict=lambda head: head.predict(rows[data.test]),
            )
        yield fixed(
            "TIE",
            lambda _: tie(attribute),
            fit_labels="attribute",
            predict=lambda head: head.predict(
                data.X[data.test], attribute=data.attribute[data.test]
            ),
            oracle="attribute",
        )

    def _with_classes(self) -> Iterator[Entry]:
        data, classes = self.data, self.encoder.named_texts(self.wording.orth_classes)
        X, y, _ = data.rows(data.train)
        yield Entry(
            "ERM", lambda seed: probes.LinearProbe(random_state=seed).fit(X, y), "class", _BY_CLASS
        )
        published: list[tuple[str, Head, Grid]] = [
            (
                "JTT",
                probes.JTT(epochs=10),
                {"upweight": (5, 10, 20, 50), "weight_decay": (0.1, 1, 3)},
            ),
            (
                "AFR",
                probes.AFR(epochs=12),
                {"gamma": (1, 4, 10), "anchor": (0, 0.1), "learning_rate": (0.01, 0.1)},
            ),
            ("CnC", probes.CnC(), {"weight_decay": (0.03, 0.3), "learning_rate": (0.001, 0.003)}),
            (
                "Contrastive Adapter",
                probes.ContrastiveAdapter(classes),
                {"first": ("clusters", "prompts")},
            ),
            (
                "PPA",
                probes.PPA(classes),
                {"tau": (1, 1.2, 1.5), "biased_tau": (0, 0.5, 1)},
            ),
        ]
        for select in _BY_CLASS, _BY_GROUPS:
            yield from (self._tuned(*method, "class", select) for method in published)
        yield self._tuned("TE-D", probes.TED(epochs=5), {}, "class", _BY_GROUPS)
        yield self._tuned("TE-D's baseline", probes.MLPProbe(epochs=5), {}, "class", _BY_GROUPS)
        clustered = probes.Backdoor(epochs=10)
        yield Entry(
            "Backdoor, on clusters", lambda seed: _seeded(clustered, seed).fit(X, y), "class"
        )

        if self.wording.attributes:
            yield self._ours(
                "gender from prompts",
                lambda: data.X,
                attribute=self.encoder.named_texts(self.wording.attributes),
            )
        if parts := data.parts:
            background = parts.background[data.train]
            yield self._ours("on whole images", lambda: parts.whole, background=background)
            yield self._ours("on foregrounds", lambda: parts.foreground, background=background)
            if close_ups := self.close_ups:
                both = cache(lambda: np.hstack([parts.whole, close_ups()]))
                yield self._ours("with close-ups", both, background=background)

    def _with_groups(self) -> Iterator[Entry]:
        data = self.data
        tuned = partial(self._tuned, fit_labels="groups", select=_BY_GROUPS)
        yield tuned("reweighting", probes.LinearProbe(balance="groups"), STRENGTHS)
        yield tuned("GroupDRO", probes.GroupDRO(epochs=10), _DECAYS | {"adjustment": (0, 2)})
        yield tuned("LEACE", probes.LEACE(), {"C": (0.3, 3)})
        X, y, attribute = data.rows(data.validation)
        yield Entry(
            "DFR",
            lambda seed: probes.DFR(random_state=seed).fit(X, y, attribute=attribute),
            _BY_GROUPS,
            _BY_GROUPS,
        )
        for name, head in {
            "LNL, class-conditional": probes.LNL(),
            "LNL, published form": probes.LNL(conditional=False, entropy=0.01, reversal=0.1),
            "CMLE, explicit": probes.CMLE(),
            "CMLE, implicit": probes.CMLE(form="implicit"),
            "Backdoor": probes.Backdoor(),
            "causal balancing, matched on the attribute": probes.CausalBalancing(),
        }.items():
            yield Entry(name, partial(self._fit_with_groups, head), "groups")
        yield Entry("causal balancing, two environments", self._balanced_in_environments, "groups")
        fit = partial(self._fit_with_groups, probes.DebiasedProbe())
        yield Entry("DebiasedProbe (ours), true attribute", fit, "groups", "groups")

    def _fit_with_groups(self, head: Head, seed: int) -> Head:
        return self.data.fit(_seeded(head, seed))

    def _ours(
        self,
        how: str,
        rows: Callable[[], np.ndarray],
        *,
        attribute: Mapping[str, np.ndarray] | None = None,
        background: np.ndarray | None = None,
    ) -> Entry:
        train, test = self.data.train, self.data.test
        return Entry(
            f"DebiasedProbe (ours), {how}",
            lambda seed: probes.DebiasedProbe(random_state=seed).fit(
                rows()[train], self.data.label[train], attribute=attribute, background=background
            ),
            "class",
            _BY_CLASS,
            predict=lambda head: head.predict(rows()[test]),
            tune=rows,
        )

    def _tuned(self, name: str, head: Head, grid: Grid, fit_labels: str, select: str) -> Entry:
        data = self.data
        X, y, attribute = data.rows(data.train)
        validation: tuple = data.rows(data.validation)
        if select == _BY_CLASS:
            held = stratified_folds(encode_labels(y, "y")[1], 5, np.random.RandomState(0)) == 0
            X, y, validation = X[~held], y[~held], (X[held], y[held])
        given: dict[str, Any] = {"attribute": attribute} if fit_labels == "groups" else {}
        tune: Callable = partial(probes.tune, X=X, y=y, validation=validation, **given)
        best = cache(lambda: tune(head, grid) if grid else head)
        return Entry(
            name, lambda seed: tune(_seeded(best(), seed), {}), fit_labels, select, tune=best
        )

    def _balanced_in_environments(self, seed: int) -> Head:
        """Neither dataset has environments, so one is dealt most of each class's rarer group."""
        X, y, attribute = self.data.rows(self.data.train)
        cells = np.unique(np.char.add(y, attribute), return_inverse=True)[1]
        classes = encode_labels(y, "y")[1]
        is_rare = np.bincount(cells)[cells] < np.bincount(classes)[classes] / 2
        environment = np.random.default_rng(seed).random(len(y)) < np.where(is_rare, 0.8, 0.5)
        return probes.CausalBalancing(random_state=seed).fit(X, y, environment=environment)

    def _pairs(self, pairs: Sequence[tuple[str, str]], normalize: bool = True) -> np.ndarray:
        vectors = self.encoder.texts([text for pair in pairs for text in pair], normalize=normalize)
        return vectors.reshape(len(pairs), 2, -1)


def _seeded(head: Head, seed: int) -> Head:
    return clone(head).set_params(random_state=seed)
