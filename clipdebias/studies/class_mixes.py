"""`clipdebias bench zero-shot`: whether correcting prompts harms, with classes rare or absent."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from clipdebias._utils.labels import capped_sample, encode_labels
from clipdebias.datasets.celeba import load_celeba
from clipdebias.datasets.waterbirds import load_waterbirds
from clipdebias.encoding.encoder import Encoder
from clipdebias.io.reading import load_labelled
from clipdebias.metrics import group_report
from clipdebias.probes import DebiasedZeroShot, ZeroShotClassifier
from clipdebias.studies.results import percent, section
from clipdebias.studies.wordings import CELEBA, WATERBIRDS

# The share of its images that each of the thinned classes keeps.
_MIXES = {"even": 1.0, "rare": 0.1, "absent": 0.0}
_THINNED = 0.4  # of the classes
_FEWEST_EACH = 15
_FACES = {
    "Smiling": ("a photo of a serious person", "a photo of a smiling person"),
    "Eyeglasses": ("a photo of a person", "a photo of a person wearing glasses"),
    "Young": ("a photo of an old person", "a photo of a young person"),
}
_CELEBA_LIMIT = 12_000
_CORRECTED = "DebiasedZeroShot", "told of a shortcut", "told, with `every_class`"
Row = dict[str, str]


def bench_zero_shot(encoder: Encoder, root: Path, count: int, draws: int) -> Iterator[str]:
    """Each subfolder of `root` is a set with a folder for each class, or Waterbirds or CelebA."""
    with_shortcuts = {"waterbirds": _waterbirds, "celeba": _celeba}
    folders = sorted(folder for folder in root.iterdir() if folder.is_dir())
    if not folders:
        raise ValueError(f"{root} needs a subfolder for each set")
    if plain := [folder for folder in folders if folder.name not in with_shortcuts]:
        yield section(
            "Without a shortcut",
            [row for folder in plain for row in _mixes(encoder, folder, count, draws)],
            "Accuracy in percent, on the images that the head saw. No label is used to fit, to "
            f"select or to predict. In each of {draws} draws, {_THINNED:.0%} of the classes keep a "
            "tenth of their images (rare) or none (absent).",
            "The other columns give the mean change, and in brackets the worst draw's.",
        )
    if named := [folder for folder in folders if folder.name in with_shortcuts]:
        yield section(
            "With a shortcut",
            [row for folder in named for row in with_shortcuts[folder.name](encoder, folder)],
            "Worst-group accuracy on validation, in percent, after fitting on train's images. No "
            "label is used to fit, to select or to predict.",
        )


def _mixes(encoder: Encoder, folder: Path, count: int, draws: int) -> Iterator[Row]:
    photos = load_labelled(folder)
    names, classes = encode_labels(photos.label, "label")
    rng = np.random.RandomState(0)
    chosen = capped_sample(classes, max(count, _FEWEST_EACH * len(names)), rng)
    parts, classes = encoder.separate(photos.take(chosen).paths, subject="object"), classes[chosen]
    prompts = encoder.texts([f"a photo of a {str(name).replace('_', ' ')}" for name in names])
    for mix, share in _MIXES.items():
        runs = []
        for _ in range(draws if share < 1 else 1):
            thinned = rng.permutation(len(names))[: round(_THINNED * len(names))]
            kept = ~np.isin(classes, thinned) | (rng.random(len(classes)) < share)
            X, shortcut = parts.whole[kept], {"background": parts.background[kept]}
            answers = _answers(prompts, X, X, shortcut)
            runs.append({name: np.mean(its == classes[kept]) for name, its in answers.items()})
        row = {"Set": f"{folder.name} ({len(names)})", "Classes": mix}
        row["Plain prompts"] = percent([run["Plain prompts"] for run in runs], spread=False)
        for name in _CORRECTED:
            changes = [100 * (run[name] - run["Plain prompts"]) for run in runs if name in run]
            row[name] = f"{np.mean(changes):+.1f} ({min(changes):+.1f})" if changes else "refused"
        yield row


def _answers(
    prompts: np.ndarray, X: np.ndarray, later: np.ndarray, shortcut: Mapping
) -> dict[str, np.ndarray]:
    """Each head's class codes for the later rows."""
    heads = [DebiasedZeroShot(prompts).fit(X), DebiasedZeroShot(prompts).fit(X, **shortcut)]
    with suppress(ValueError):  # if its prompts find no image of some class
        heads.append(DebiasedZeroShot(prompts, every_class=True).fit(X, **shortcut))
    answers = {name: head.predict(later) for name, head in zip(_CORRECTED, heads, strict=False)}
    return {"Plain prompts": ZeroShotClassifier(prompts).fit().predict(later)} | answers


def _worst_groups(
    name: str, answers: Mapping[str, np.ndarray], classes: np.ndarray, attribute: np.ndarray
) -> Row:
    return {"Set": name, "Plain prompts": "", **dict.fromkeys(_CORRECTED, "refused")} | {
        head: percent([group_report(classes, its, attribute=attribute).worst])
        for head, its in answers.items()
    }


def _waterbirds(encoder: Encoder, folder: Path) -> Iterator[Row]:
    birds = load_waterbirds(folder)
    train, held = birds.split == "train", birds.split == "validation"
    given, later = (encoder.separate(birds.paths(rows), subject="bird") for rows in (train, held))
    prompts, classes = encoder.texts(WATERBIRDS.classes.values()), birds.label[held] == "waterbird"
    for kind in "whole", "debiased":
        shortcut = {"background": given.background}
        answers = _answers(prompts, getattr(given, kind), getattr(later, kind), shortcut)
        name = f"Waterbirds, `parts.{kind}`"
        yield _worst_groups(name, answers, classes.astype(int), birds.background[held])


def _celeba(encoder: Encoder, folder: Path) -> Iterator[Row]:
    faces = load_celeba(folder, _CELEBA_LIMIT)
    train, held = faces.split == "train", faces.split == "validation"
    X, later = (encoder.images(np.array(faces.paths)[rows].tolist()) for rows in (train, held))
    shortcut = {"attribute": encoder.named_texts(CELEBA.attributes)}
    hair = CELEBA.classes["dark"], CELEBA.classes["blond"]
    for column, prompts in ({"Blond_Hair": hair} | _FACES).items():
        answers = _answers(encoder.texts(prompts), X, later, shortcut)
        classes = faces.attributes[column].to_numpy(int)[held]
        yield _worst_groups(f"CelebA, {column}", answers, classes, faces.gender[held])
