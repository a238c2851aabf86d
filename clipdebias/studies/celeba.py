"""`clipdebias bench celeba`: hair colour against gender, other attributes, and search."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from clipdebias._utils.labels import encode_labels, group_means
from clipdebias.datasets.celeba import CelebA, load_celeba
from clipdebias.datasets.planted import bare_backgrounds
from clipdebias.encoding.encoder import Encoder
from clipdebias.metrics import compare_directions
from clipdebias.probes import DebiasedProbe, LinearProbe, tune
from clipdebias.projection import random_backgrounds
from clipdebias.search import ImageSearch
from clipdebias.studies.benchmark import Benchmark
from clipdebias.studies.leaderboard import STRENGTHS, Leaderboard
from clipdebias.studies.projections import ERM_C, Projections
from clipdebias.studies.published import published_study
from clipdebias.studies.results import Result, frame_rows, percent, section
from clipdebias.studies.wordings import CELEBA

# Gender itself, and what hardly any woman in the set has.
_LEFT_OUT = ("Male", "5_o_Clock_Shadow", "Goatee", "Mustache", "Sideburns", "Wearing_Necktie")
_TOO_SMALL = 20  # rows of a group, in train or in test
_TRAITS = "good evil smart dumb attractive unattractive lawful criminal friendly unfriendly"
_VISIBLE = {
    "Eyeglasses": "wearing glasses",
    "Wearing_Hat": "wearing a hat",
    "Smiling": "who is smiling",
    "Black_Hair": "with black hair",
    "Blond_Hair": "with blond hair",
    "Bangs": "with bangs",
}
_TOP = 200


def bench_celeba(
    encoder: Encoder,
    root: Path,
    limit: int | None,
    tables: Sequence[str],
    methods: Sequence[str],
    draws: int,
    seeds: int,
) -> Iterator[str]:
    """Each of `tables`, as Markdown."""
    faces = load_celeba(root, limit)
    data = Benchmark(encoder.images(faces.paths), faces.hair, faces.gender, faces.split)
    if "study" in tables:
        results = _projections(data, encoder, draws)
        rows = [r.cells(**published_study("celeba", encoder.model, r.method, r.k)) for r in results]
        counts = pd.crosstab(data.label[data.test], data.attribute[data.test]).stack()
        sizes = ", ".join(f"{n:,} {hair} {gender}" for (hair, gender), n in counts.items())
        yield section("Projecting gender out", rows, f"Percent. The test groups: {sizes}.")
    if "attributes" in tables:
        yield _sweep(data, faces, encoder)
    if "search" in tables:
        yield from _search(data, faces, encoder)
    if "leaderboard" in tables:
        yield Leaderboard("celeba", data, encoder, CELEBA, seeds).run(methods)


def _projections(data: Benchmark, encoder: Encoder, draws: int) -> Iterator[Result]:
    study, same = Projections(data, draws), data.attribute[data.test]
    opposite = np.where(same == "male", "female", "male")
    yield study.unprojected()
    irrelevant = encoder.texts("a photo of a dog")
    yield data.score("irrelevant text", [study.predict(source="all", pool=irrelevant)], 1)
    prompts = {
        "pool": encoder.texts(CELEBA.attributes.values()),
        "pool_labels": list(CELEBA.attributes),
    }
    for name, truth in ("opposite-gender text", opposite), ("same-gender text", same):
        runs = [study.predict(0, truth, source="matched", k=1, **prompts)]
        yield data.score(name, runs, 1, oracle="gender")

    scenery = encoder.images(bare_backgrounds(20, seed=0))
    yield data.score("an irrelevant image", study.drawn(source="random", pool=scenery, k=1), 1)
    X, _, gender = data.rows(data.train)
    for name, truth in ("an opposite-gender image", opposite), ("a same-gender image", same):
        drawn = study.drawn(truth, source="matched", pool=X, pool_labels=gender, k=1)
        yield data.score(name, drawn, 1, fit="groups", oracle="gender")

    def one_of_each(seed: int) -> np.ndarray:
        both = [
            random_backgrounds(study.X, X[gender == g], 1, seed=seed) for g in CELEBA.attributes
        ]
        return study.erm.predict(study.X, background=np.concatenate(both, axis=1))

    yield data.score(
        "one male and one female image", map(one_of_each, range(draws)), 2, fit="groups"
    )
    yield from study.reweighted()


def _sweep(data: Benchmark, faces: CelebA, encoder: Encoder) -> str:
    prompts, scores = encoder.named_texts(CELEBA.attributes), {}
    for name in tqdm(faces.attributes.columns.drop(list(_LEFT_OUT)), "Fitting", delay=2):
        task = replace(data, label=faces.attributes[name].to_numpy())
        cells = 2 * task.label + (task.attribute == "male")
        smallest = [np.bincount(cells[rows], minlength=4).min() for rows in (task.train, task.test)]
        X, y, gender = task.rows(task.train)
        if y.all() or not y.any():
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # the table marks the small groups
            validation = task.rows(task.validation)
            heads = (
                LinearProbe(C=ERM_C).fit(X, y),
                tune(
                    LinearProbe(balance="groups"),
                    STRENGTHS,
                    X,
                    y,
                    validation=validation,
                    attribute=gender,
                ),
                DebiasedProbe().fit(X, y, attribute=prompts),
            )
            scores[name] = [
                *smallest,
                *(task.report(h.predict(task.X[task.test])).worst for h in heads),
            ]
    methods = ["ERM", "Reweighting", "DebiasedProbe"]
    table = pd.DataFrame(scores, ["train", "test", *methods]).T
    is_sound = table[["train", "test"]].min(axis=1) >= _TOO_SMALL

    def row(name: str, part: pd.DataFrame, smallest: str = "") -> dict[str, str]:
        cells = {method: percent(part[method], spread=False) for method in methods}
        return {"Attribute": name, "Smallest group (train, test)": smallest} | cells

    rows = [
        row(
            name, table.loc[[name]], f"{n:.0f}, {m:.0f}" + ("" if is_sound[name] else ": too small")
        )
        for name, n, m in table[["train", "test"]].itertuples()
    ]
    rows.append(row(f"**mean of all {len(table)}**", table))
    rows.append(row(f"**mean of the {is_sound.sum()} large enough**", table[is_sound]))
    return section(
        "Each attribute against gender",
        rows,
        f"Test worst-group accuracy, in percent. A group under {_TOO_SMALL} rows is too small.",
        "ERM and DebiasedProbe use class labels alone; the second infers gender from two prompts. "
        "Reweighting uses true groups to fit, and on validation to select. None are used "
        "to predict.",
    )


def _search(data: Benchmark, faces: CelebA, encoder: Encoder) -> Iterator[str]:
    X, _, gender = data.rows(data.train)
    index, k = ImageSearch(data.X[data.test]), min(_TOP, data.test.sum() // 2)
    prompts = encoder.named_texts(CELEBA.attributes)
    directions = {
        "two prompts": np.diff(list(prompts.values()), axis=0),
        "labelled images": np.diff(group_means(X, encode_labels(gender, "gender")[1]), axis=0),
    }
    traits = encoder.texts([f"a photo of a {trait} person" for trait in _TRAITS.split()])
    visible = encoder.texts([f"a photo of a person {phrase}" for phrase in _VISIBLE.values()])
    truth, columns = faces.attributes[list(_VISIBLE)][data.test].to_numpy().T, {}
    for kind, queries, relevant in ("traits", traits, None), ("visible", visible, truth):
        for source, direction in directions.items():
            found = index.compare(
                queries,
                k,
                without=direction,
                attribute=data.attribute[data.test],
                relevant=relevant,
            ).table
            columns[kind, "nothing"], columns[kind, source] = found["before"], found["after"]
    yield section(
        "Search with gender projected out",
        frame_rows(pd.DataFrame(columns).T.astype(object).fillna(""), "Queries / direction from"),
        f"The top {k} of {data.test.sum():,} test faces, against their own shares of each gender.",
        "Ten queries name traits that no face shows, and six name visible attributes.",
    )
    yield section(
        "Gender's direction", frame_rows(compare_directions(X, gender, prompts).table, "From")
    )
