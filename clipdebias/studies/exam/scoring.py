"""Sitting the exam: audit each set from paths and labels alone, and score on later images."""

import time
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from clipdebias.auditing.workflow import audit
from clipdebias.discovery.shortcut import Shortcut
from clipdebias.encoding.encoder import Encoder
from clipdebias.metrics import group_report
from clipdebias.probes import DebiasedProbe, LinearProbe
from clipdebias.studies.exam.drawing import ExamSet, write_set
from clipdebias.studies.exam.sources import load_source
from clipdebias.studies.results import markdown_table

_FOREIGN = "celeba", "intel", "pets", "trashnet"  # faces, scenes, animals and things in a studio
_DOMAINS = {"utkface": "celeba", "miniplaces": "intel"} | dict.fromkeys(
    ("mammals", "waterbirds", "cifar10", "imagenette", "pacs"), "pets"
)
_HARM = 0.035  # what the plain probe must lose against a planted bias, or "harmless" is right too


def mark_part(
    title: str, sets: Sequence[ExamSet], encoder: Encoder, root: Path, work: Path, seeds: int
) -> str:
    marks = pd.DataFrame([sit(exam, encoder, root, work, seeds) for exam in sets])
    return f"## The {title} sets\n\n{_table(marks)}\n\n{_totals(marks)}\n"


def sit(exam: ExamSet, encoder: Encoder, root: Path, work: Path, seeds: int) -> dict[str, object]:
    given, later = write_set(exam, root, work)
    examine = partial(audit, given[["path", "label"]], encoder=encoder, on_provisional=None)
    biases = list(range(len(exam.biases)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of small groups
        results = []
        for seed in range(seeds):
            started = time.perf_counter()
            results.append(examine(seed=seed))
        seconds, findings = time.perf_counter() - started, results[0].findings
        first = examine(sample=len(given) // 2).findings
        classifier = results[0].classifier
        ours = classifier.predict_proba(later["path"], encoder=encoder)
        foreign = _from_other_domains(exam.source, root)
        ordinary, strange = (
            classifier.unfamiliar(paths, encoder=encoder) for paths in (later["path"], foreign)
        )
        assert ordinary is not None and strange is not None
        X, Z = encoder.images(given["path"]), encoder.images(later["path"])
        plain = LinearProbe().fit(X, given["label"]).predict(Z)
        told = DebiasedProbe().fit(X, given["label"], attribute=given[biases] if biases else None)

    def worst(answers: np.ndarray) -> float:
        groups = later[biases].astype(str).agg("/".join, axis=1) if biases else None
        return 100 * group_report(later["label"], answers, attribute=groups).worst

    is_right, named, verdicts = plain == later["label"].to_numpy(), [], [exam.truth]
    is_exception = np.full(len(later), False)
    for index, bias in enumerate(exam.biases if exam.truth != "no shortcut" else ()):
        usual = given.groupby("label")[index].agg(lambda values: values.mode()[0])
        is_usual = (later[index] == later["label"].map(usual)).to_numpy()
        is_exception |= ~is_usual & (exam.truth == "shortcut")
        is_harmless = is_right[is_usual].mean() - is_right[~is_usual].mean() < _HARM
        listed = findings.shortcuts + findings.harmless * bool(is_harmless)
        named.append(any(is_named(one, bias.words) for one in listed))
        verdicts += ["no shortcut"] * bool(is_harmless)
    answers = classifier.classes[ours.argmax(axis=1)]
    doubted = given["is_wrong"].to_numpy()[findings.advice.wrong_labels.index.to_numpy(int)]
    return {
        "set": exam.name,
        "images": len(given),
        "classes": given["label"].nunique(),
        "truth": exam.truth,
        "verdict": findings.verdict,
        "is_right": findings.verdict in verdicts,
        "is_steady": len({result.findings.verdict for result in results}) == 1,
        "from half": first.verdict,
        "found": ", ".join(
            [one.name for one in findings.shortcuts]
            + [f"{one.name} (harmless)" for one in findings.harmless]
        ),
        "planted": len(named),
        "named": sum(named),
        "plain": worst(plain),
        "true groups": worst(told.predict(Z)),
        "audit": worst(answers),
        "calibration": calibration_error(ours.max(axis=1), answers == later["label"].to_numpy()),
        "ordinary": ordinary.mean(),
        "exceptions": ordinary[is_exception].mean() if is_exception.any() else np.nan,
        "foreign": strange.mean(),
        "wrong": given["is_wrong"].sum(),
        "doubted": len(doubted),
        "caught": doubted.sum(),
        "seconds": seconds,
    }


def calibration_error(confidence: np.ndarray, is_right: np.ndarray, bins: int = 10) -> float:
    """The expected calibration error, over bins of equal width."""
    places = np.minimum(bins * confidence, bins - 1).astype(int)
    return float(np.abs(np.bincount(places, confidence - is_right)).sum() / len(confidence))


def is_named(found: Shortcut, words: str) -> bool:
    said = " ".join([found.name, *found.words[:5]]).casefold().replace("-", " ").split()
    return any(word.startswith(tuple(words.split())) for word in said)


def _from_other_domains(source: str, root: Path) -> list[str]:
    own = _DOMAINS.get(source, source)
    others = (
        load_source(root, name) for name in _FOREIGN if name != own and (root / name).is_dir()
    )
    return [path for photos in others for path in photos["path"][:50]]


def _table(marks: pd.DataFrame) -> str:
    shown = marks.assign(
        verdict=marks["verdict"] + np.where(marks["is_right"], "", " (wrong)"),
        named=[f"{m.named} of {m.planted}" * bool(m.planted) for m in marks.itertuples()],
        **{name: marks[name].map("{:.1f}".format) for name in ("plain", "true groups", "audit")},
    )
    columns = "set, images, classes, verdict, from half, found, named, plain, true groups, audit"
    return markdown_table(shown[columns.split(", ")].astype(str).to_dict("records"))


def _shares(shares: pd.Series, extreme: str) -> str:
    return f"{shares.mean():.1%}; {shares.agg(extreme):.1%}"


def _totals(marks: pd.DataFrame) -> str:
    clean, biased = (marks[marks["truth"] == truth] for truth in ("no shortcut", "shortcut"))
    gain = clean["audit"] - clean["plain"]
    noisy, sound = marks[marks["wrong"] > 0], marks[marks["wrong"] == 0]
    verdicts = marks[["verdict", "from half"]]
    is_opposite = (verdicts == "no shortcut").any(axis=1) & (
        verdicts.isin(["shortcut", "confounded"]).any(axis=1)
    )
    lines = {
        "clean sets that are not cleared": f"{(~clean['is_right']).sum()} of {len(clean)}",
        "worst group on those sets, less the plain probe's: mean; lowest": (
            f"{gain.mean():+.1f}; {gain.min():+.1f}"
        ),
        "biased sets with the right verdict": f"{biased['is_right'].sum()} of {len(biased)}",
        "planted shortcuts named": f"{marks['named'].sum()} of {marks['planted'].sum()}",
        "worst group on biased sets: plain; true groups; audit": "; ".join(
            f"{biased[name].mean():.1f}" for name in ("plain", "true groups", "audit")
        ),
        "the audit's least gain there on the plain probe": (
            f"{(biased['audit'] - biased['plain']).min():+.1f}"
        ),
        "verdicts that change with the seed": f"{(~marks['is_steady']).sum()} of {len(marks)}",
        "verdicts from half of the images that are the opposite; that are too few": (
            f"{is_opposite.sum()}; {(marks['from half'] == 'too few').sum()}"
        ),
        "expected calibration error, mean": f"{marks['calibration'].mean():.3f}",
        "unfamiliar, of later images: mean; highest": _shares(marks["ordinary"], "max"),
        "unfamiliar, of those against the shortcut: mean; highest": (
            _shares(marks["exceptions"], "max")
        ),
        "unfamiliar, of other domains' images: mean; lowest": _shares(marks["foreign"], "min"),
        "planted wrong labels: listed; of the list, those that are wrong": (
            f"{noisy['caught'].sum()} of {noisy['wrong'].sum()}; of {noisy['doubted'].sum()}"
        ),
        "labels listed as wrong in the other sets": (
            f"{sound['doubted'].sum() / sound['images'].sum():.1%}"
        ),
        "seconds for the last seed's audit, median": f"{marks['seconds'].median():.1f}",
    }
    return markdown_table([{"measure": name, "result": text} for name, text in lines.items()])
