"""The command line: arguments in, one call out. Each command imports what it needs."""

import sys
import warnings
from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from clipdebias.encoding.encoder import Encoder


class Precision(StrEnum):
    exact = "exact"
    auto = "auto"
    fast = "fast"


class Activation(StrEnum):
    gelu = "gelu"
    quick_gelu = "quick_gelu"


def _encoder_option(*names: str, help: str) -> Any:
    return Option(*names, help=help, rich_help_panel="Encoder")


Model = Annotated[str, _encoder_option(help="An open_clip model, hf-hub:REPO or local-dir:FOLDER.")]
Pretrained = Annotated[str, _encoder_option(help="An open_clip weights tag, or a weights file.")]
Device = Annotated[str, _encoder_option(help="auto, all (every GPU), cpu, mps, cuda or cuda:N.")]
Level = Annotated[Precision, _encoder_option(help="Speed against closeness to float32.")]
Gelu = Annotated[Activation | None, _encoder_option(help="The activation of a weights file.")]
UseCache = Annotated[bool, _encoder_option(help="Reuse embeddings (folder: $CLIPDEBIAS_CACHE).")]

app = typer.Typer(
    help="Find and remove the shortcuts of classifiers on frozen CLIP embeddings.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
bench = typer.Typer(help="Run a published experiment on real data.", no_args_is_help=True)
app.add_typer(bench, name="bench")


def _encoder(context: typer.Context) -> "Encoder":
    """The encoder that a command's options describe."""
    from clipdebias.encoding.encoder import Encoder

    names = "model", "pretrained", "device", "precision", "activation", "cache"
    return Encoder(**{name: context.params[name] for name in names})


@app.command()
def demo(
    context: typer.Context,
    model: Model = "ViT-B-32",
    pretrained: Pretrained = "openai",
    device: Device = "auto",
    precision: Level = Precision.auto,
    activation: Gelu = None,
    cache: UseCache = True,
) -> None:
    """Plant a background bias, watch a classifier fall for it, and fix it."""
    from clipdebias.studies.demo import run_demo

    for paragraph in run_demo(_encoder(context)):
        print(paragraph, end="\n\n", flush=True)


@app.command()
def embed(
    context: typer.Context,
    source: Annotated[
        Path,
        Argument(metavar="INPUT", exists=True, help="A folder, or a table with a path column."),
    ],
    out: Annotated[Path, Option(help="The .npz file for `embeddings` and `paths`.")],
    skip_bad: Annotated[bool, Option("--skip-bad", help="Leave out unreadable images.")] = False,
    model: Model = "ViT-B-32",
    pretrained: Pretrained = "openai",
    device: Device = "auto",
    precision: Level = Precision.auto,
    activation: Gelu = None,
    cache: UseCache = True,
) -> None:
    """Embed images and save the vectors."""
    from clipdebias.embed import embed_to_file, input_paths

    paths = input_paths(source)
    skipped = embed_to_file(_encoder(context), paths, out, skip_bad)
    for reason in skipped.values():
        print(f"Skipped: {reason}", file=sys.stderr)
    print(f"Wrote {len(paths) - len(skipped):,} of {len(paths):,} embeddings to {out}")


@bench.command()
def waterbirds(
    context: typer.Context,
    root: Annotated[Path, Option(exists=True, help="The folder that holds metadata.csv.")],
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
    draws: Annotated[int, Option(min=1, help="Random draws for each row.")] = 10,
    out: Annotated[Path | None, Option(help="Also write the Markdown to this file.")] = None,
    model: Model = "ViT-B-32",
    pretrained: Pretrained = "openai",
    device: Device = "auto",
    precision: Level = Precision.auto,
    activation: Gelu = None,
    cache: UseCache = True,
) -> None:
    """Reproduce the Waterbirds table of Dai and Joshi (2024)."""
    from clipdebias.outputs import replacing
    from clipdebias.studies.waterbirds_bench import Inputs, bench_waterbirds

    stand_ins = dict(pair.lower().partition("=")[::2] for pair in stand_in or [])
    inputs = Inputs(root, pool, masks, boxes, backgrounds, stand_ins)
    with replacing(out) if out else nullcontext() as file:
        markdown = bench_waterbirds(_encoder(context), inputs, draws)
        if file:
            file.write(markdown.encode())
    print(markdown)


def main() -> None:
    """Run a command, and report bad input in one sentence."""
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app()
    except (ValueError, OSError, ImportError) as error:
        sys.exit(f"Error: {error}")
