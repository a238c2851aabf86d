"""`clipdebias bench`: each command prints its tables as Markdown."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from typer import Option

from clipdebias.cli.options import EncoderOptions, make_encoder, with_encoder_options

Root = Annotated[Path, Option(exists=True, file_okay=False, help="The dataset's folder.")]
Out = Annotated[Path | None, Option(help="Also write the Markdown to this file.")]
Seeds = Annotated[int, Option(min=1, help="Fits of each method.")]
Draws = Annotated[int, Option(min=1, help="Random draws for each projection.")]
Limit = Annotated[int | None, Option(min=1, help="Use at most this many images of each split.")]
Methods = Annotated[list[str] | None, Option(help="Only the leaderboard's rows that start so.")]
Minority = Annotated[float, Option(min=0, max=0.49, help="The share of train against the bias.")]
_WATERBIRDS = ("study", "changes", "sufficiency", "exemplars", "leaderboard")
_CELEBA = ("study", "attributes", "search", "leaderboard")
_EXAM = ("development", "set-aside", "models")
_MNIST = ("lnl", "balancing")

bench = typer.Typer(help="Run an experiment on real data.", no_args_is_help=True)


def _tables(given: list[str] | None, known: Sequence[str], methods: object = None) -> Sequence[str]:
    if unknown := [name for name in given or [] if name not in known]:
        raise typer.BadParameter(f"--table must be one of {', '.join(known)}, not {unknown[0]!r}")
    return given or (["leaderboard"] if methods else known)


def _show(sections: Iterable[str], out: Path | None) -> None:
    from clipdebias._utils.outputs import replacing, require_replaceable

    if out:
        require_replaceable(out, _holds_tables, "the tables that `bench` wrote")
    with replacing(out) if out else nullcontext() as file:
        for text in sections:
            print(text, flush=True)
            if file:
                file.write(f"{text}\n".encode())


def _holds_tables(file: Path) -> bool:
    """Whether it has nothing but headings, tables and notes, as a page with prose has not."""
    with open(file, "rb") as stream:
        starts = (line[:2] for line in stream if line.strip())
        return [*islice(starts, 2)] == [b"##", b"| "] and set(starts) <= {b"##", b"| ", b"- "}


@bench.command()
@with_encoder_options
def waterbirds(
    options: EncoderOptions,
    root: Root,
    table: Annotated[list[str] | None, Option(help=f"Only: {', '.join(_WATERBIRDS)}.")] = None,
    method: Methods = None,
    pool: Annotated[
        Path | None, Option(exists=True, help="Photos in places/, land/SCENE/ and water/SCENE/.")
    ] = None,
    stand_in: Annotated[
        list[str] | None, Option(help="SCENE=OTHER, where the pool lacks a Waterbirds scene.")
    ] = None,
    masks: Annotated[Path | None, Option(exists=True, help="CUB's segmentations folder.")] = None,
    boxes: Annotated[Path | None, Option(exists=True, help="CUB's bounding_boxes.txt.")] = None,
    backgrounds: Annotated[
        Path | None, Option(exists=True, help="Places365's data_large folder.")
    ] = None,
    draws: Draws = 10,
    seeds: Seeds = 3,
    out: Out = None,
) -> None:
    """The study of Dai and Joshi (2024), and every method's leaderboard."""
    from clipdebias.studies.waterbirds_bench import Inputs, bench_waterbirds

    stand_ins = dict(pair.lower().partition("=")[::2] for pair in stand_in or [])
    inputs, tables = (
        Inputs(root, pool, masks, boxes, backgrounds, stand_ins),
        _tables(table, _WATERBIRDS, method),
    )
    _show(bench_waterbirds(make_encoder(options), inputs, tables, method or [], draws, seeds), out)


@bench.command()
@with_encoder_options
def celeba(
    options: EncoderOptions,
    root: Root,
    table: Annotated[list[str] | None, Option(help=f"Only: {', '.join(_CELEBA)}.")] = None,
    method: Methods = None,
    limit: Limit = None,
    draws: Draws = 10,
    seeds: Seeds = 3,
    out: Out = None,
) -> None:
    """Hair against gender, 34 attributes, search, and every method's leaderboard."""
    from clipdebias.studies.celeba import bench_celeba

    tables = _tables(table, _CELEBA, method)
    _show(bench_celeba(make_encoder(options), root, limit, tables, method or [], draws, seeds), out)


@bench.command()
@with_encoder_options
def pasture(options: EncoderOptions, root: Root, out: Out = None) -> None:
    """How much closer "pasture" is to cow/ than to camel/."""
    from clipdebias.studies.pasture import bench_pasture

    _show(bench_pasture(make_encoder(options), root), out)


@bench.command()
@with_encoder_options
def planted(
    options: EncoderOptions,
    root: Root,
    scenes: Annotated[Path, Option(exists=True, help="A subfolder of scenes for each class.")],
    subject: Annotated[str, Option(help="A noun for what every class is.")] = "animal",
    count: Annotated[int, Option(min=60, help="Pictures to make.")] = 2400,
    out: Out = None,
) -> None:
    """Paste each class's photos on scenes that nearly give it away."""
    from clipdebias.studies.pasted import bench_planted

    _show(bench_planted(make_encoder(options), root, scenes, subject, count), out)


@bench.command()
@with_encoder_options
def zero_shot(
    options: EncoderOptions,
    root: Root,
    count: Annotated[int, Option(min=1, help="Images of each set, or 15 for each class.")] = 500,
    draws: Annotated[int, Option(min=1, help="Of the classes that are rare or absent.")] = 5,
    out: Out = None,
) -> None:
    """DebiasedZeroShot against plain prompts, on each set in a folder."""
    from clipdebias.studies.class_mixes import bench_zero_shot

    _show(bench_zero_shot(make_encoder(options), root, count, draws), out)


@bench.command()
def colored_mnist(
    root: Root,
    table: Annotated[list[str] | None, Option(help=f"Only: {', '.join(_MNIST)}.")] = None,
    variance: Annotated[
        list[float] | None, Option(min=1e-6, help="Of the colours (0.02); smaller is more biased.")
    ] = None,
    limit: Limit = None,
    epochs: Annotated[int, Option(min=1)] = 8,
    seeds: Seeds = 3,
    out: Out = None,
) -> None:
    """LNL with a small CNN, and causal balancing in two environments."""
    from clipdebias.studies.mnist import bench_mnist

    _show(bench_mnist(root, _tables(table, _MNIST), variance or [0.02], limit, epochs, seeds), out)


@bench.command()
@with_encoder_options
def dogs_cats(
    options: EncoderOptions,
    root: Root,
    minority: Minority = 0.05,
    seeds: Seeds = 3,
    out: Out = None,
) -> None:
    """LNL on bright and dark pets, in cat/ and dog/."""
    from clipdebias.studies.crossed import bench_dogs_cats

    _show(bench_dogs_cats(make_encoder(options), root, minority, seeds), out)


@bench.command()
@with_encoder_options
def faces(
    options: EncoderOptions,
    root: Root,
    minority: Minority = 0.05,
    limit: Annotated[int, Option(min=24, help="Faces to use.")] = 4000,
    seeds: Seeds = 3,
    out: Out = None,
) -> None:
    """LNL on UTKFace, with age and gender crossed."""
    from clipdebias.studies.crossed import bench_faces

    _show(bench_faces(make_encoder(options), root, minority, seeds, limit), out)


@bench.command()
@with_encoder_options
def daquar(options: EncoderOptions, root: Root, seeds: Seeds = 3, out: Out = None) -> None:
    """ATE-D and TE-D on visual questions whose priors change."""
    from clipdebias.studies.daquar import bench_daquar

    _show(bench_daquar(make_encoder(options), root, seeds), out)


@bench.command()
@with_encoder_options
def easy_vqa(
    options: EncoderOptions,
    root: Root,
    images: Annotated[int, Option(min=1, help="Pictures of each split.")] = 1000,
    kept: Annotated[
        list[float] | None,
        Option(min=0, max=1, help="The share of unfavoured answers in train (0.02, 0.1 and 1)."),
    ] = None,
    seeds: Seeds = 5,
    out: Out = None,
) -> None:
    """ATE-D and TE-D on questions whose wording nearly gives the answer."""
    from clipdebias.studies.easy_vqa import bench_easy_vqa

    _show(bench_easy_vqa(make_encoder(options), root, images, kept or [0.02, 0.1, 1], seeds), out)


@bench.command()
@with_encoder_options
def audit(
    options: EncoderOptions,
    root: Annotated[Path, Option(exists=True, help="With a subfolder for each public dataset.")],
    table: Annotated[list[str] | None, Option(help=f"Only: {', '.join(_EXAM)}.")] = None,
    only: Annotated[list[str] | None, Option(help="Only the sets whose names start so.")] = None,
    work: Annotated[Path | None, Option(help="Keep the sets' pictures in this folder.")] = None,
    seeds: Seeds = 3,
    out: Out = None,
) -> None:
    """The audit's exam: real photos with known shortcuts, and with none."""
    from clipdebias.auditing.preparation import audit_encoder
    from clipdebias.studies.exam.bench import bench_audit

    parts, encoder = _tables(table, _EXAM), audit_encoder(options)
    with TemporaryDirectory() as scratch:
        _show(bench_audit(encoder, root, work or Path(scratch), parts, only or [], seeds), out)


@bench.command()
def demonstrations(
    root: Annotated[
        Path,
        Option(exists=True, help="With train.csv and test.csv, or a folder of them for each task."),
    ],
    model: Annotated[
        list[str] | None, Option(help="Language models; the first chooses (distilgpt2, gpt2).")
    ] = None,
    label_first: Annotated[
        bool | None, Option("--label-first/--text-first", help="By default, each in turn.")
    ] = None,
    steps: Annotated[int, Option(min=1, help="Of learning the concept.")] = 200,
    questions: Annotated[int, Option(min=2, help="Test texts for each seed.")] = 200,
    seeds: Seeds = 5,
    out: Out = None,
) -> None:
    """Choose a language model's examples by a latent concept."""
    from clipdebias.studies.in_context import bench_demonstrations

    models = model or ["distilbert/distilgpt2", "openai-community/gpt2"]
    _show(bench_demonstrations(root, models, label_first, steps, questions, seeds), out)
