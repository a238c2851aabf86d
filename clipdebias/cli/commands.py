"""The commands for a user's own images."""

import sys
import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from clipdebias.cli.options import EncoderOptions, make_encoder, with_encoder_options

Input = Annotated[
    Path,
    Argument(metavar="INPUT", exists=True, help="A folder, a table, a tar file, and so on."),
]
PathColumn = Annotated[
    str | None, Option(metavar="COLUMN", help="The column that names or holds the images.")
]
SkipBad = Annotated[bool, Option("--skip-bad", help="Go on past unreadable images.")]


class Failure(StrEnum):
    shortcut = "shortcut"
    confounded = "confounded"
    too_few = "too-few"


app = typer.Typer(
    help="Find and remove the shortcuts of classifiers on frozen CLIP embeddings.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # importing Rich would double the time that --help takes
)


@app.command()
@with_encoder_options
def demo(
    options: EncoderOptions,
    out: Annotated[Path | None, Option(help="Keep the pictures and their audit here.")] = None,
) -> None:
    """Plant a background bias, watch a classifier fall for it, and fix it."""
    from clipdebias.auditing.demo import run_demo
    from clipdebias.auditing.preparation import audit_encoder

    for paragraph in run_demo(audit_encoder(options), out):
        print(paragraph, end="\n\n", flush=True)


@app.command()
@with_encoder_options
def audit(
    options: EncoderOptions,
    source: Input,
    out: Annotated[Path, Option(help="The folder for the report and the classifier.")],
    label: Annotated[str | None, Option(help="The column of classes (label).")] = None,
    attribute: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Report groups by it; may be repeated.")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="NAME", help="Drop a suspect; may be repeated.")
    ] = None,
    method: Annotated[str, Option(metavar="NAME", help="The head to save.")] = "blend",
    predictions: Annotated[
        str | None, Option(metavar="COLUMN", help="Audit the model that gave these answers.")
    ] = None,
    fail_on: Annotated[
        list[Failure] | None, Option(help="Exit with 3 on this verdict; may be repeated.")
    ] = None,
    path: PathColumn = None,
    split: Annotated[str | None, Option(help="The column of train, val and test (split).")] = None,
    subject: Annotated[str | None, Option(help="A noun for what every class is.")] = None,
    shortcut: Annotated[
        list[str] | None, Option(metavar="PROMPT", help="Repeat it for each value of the suspect.")
    ] = None,
    embeddings: Annotated[
        Path | None, Option(exists=True, help="Stored embeddings of INPUT's images.")
    ] = None,
    skip_bad: SkipBad = False,
    sample: Annotated[
        int | None, Option(metavar="N", min=1, help="Audit only a stratified sample of this size.")
    ] = None,
    seed: int = 0,
    more: Annotated[list[str] | None, Argument(hidden=True)] = None,
) -> None:
    """Find and name the shortcuts in labelled images; write a report and a classifier."""
    from clipdebias.auditing.workflow import audit

    if more and not shortcut:  # they are the rest of `--shortcut A B`
        raise typer.BadParameter(f"unexpected argument {more[0]!r}")
    result = audit(
        source,
        out,
        label=label,
        attribute=attribute or None,
        split=split,
        path=path,
        predictions=predictions,
        ignore=ignore or (),
        method=method,
        subject=subject,
        shortcut=[*(shortcut or []), *(more or [])],
        embeddings=embeddings,
        encoder=options,
        skip_bad=skip_bad,
        sample=sample,
        seed=seed,
        on_reading=_say,
        on_provisional=lambda first: _say(f"\n{first}\n\nGoing on with the other images."),
    )
    findings = result.findings
    _name_skipped(findings.skipped)
    notes = "".join(f"Note: {note}\n" for note in findings.notes)
    _say(f"{notes}{findings.labels_used}\n\n{result}\n\nReport: {out / 'report.html'}")
    failing = {failure.value.replace("-", " ") for failure in fail_on or []}
    # Confounded classes are a shortcut at its strongest.
    if findings.verdict in failing or (findings.verdict == "confounded" and "shortcut" in failing):
        raise typer.Exit(3)


@app.command()
@with_encoder_options
def predict(
    options: EncoderOptions,
    folder: Annotated[Path, Argument(exists=True, help="An audit's folder.")],
    source: Input,
    out: Annotated[Path, Option(help="The CSV file for the labels and probabilities.")],
    path: PathColumn = None,
    skip_bad: SkipBad = False,
) -> None:
    """Apply an audit's classifier to new images."""
    from clipdebias.auditing.classifier import load_classifier
    from clipdebias.auditing.predict import predict_to_file

    count, skipped = predict_to_file(
        load_classifier(folder),
        source,
        out,
        path=path,
        skip_bad=skip_bad,
        on_reading=_say,
        **options,
    )
    _name_skipped(skipped)
    _say(f"Wrote {count:,} prediction{'s' * (count != 1)} to {out}")


@app.command()
@with_encoder_options
def export(
    options: EncoderOptions,
    folder: Annotated[Path, Argument(exists=True, help="An audit's folder.")],
    out: Annotated[Path, Option(help="An .onnx file, or a .pt2 for torch.export.")],
) -> None:
    """Write an audit's classifier as one file, from pixels to probabilities."""
    from clipdebias.auditing.classifier import load_classifier

    classifier = load_classifier(folder)
    about = classifier.export(out, encoder=classifier.load_encoder(**options))
    _say(f"Wrote {out}\n{about}")


@app.command()
@with_encoder_options
def embed(
    options: EncoderOptions,
    source: Input,
    out: Annotated[Path, Option(help="An .npz file, or a folder for shards.")],
    path: PathColumn = None,
    label: Annotated[str | None, Option(help="The column to store as the label.")] = None,
    split: Annotated[str | None, Option(help="The column to store as the split.")] = None,
    skip_bad: SkipBad = False,
    shard_size: Annotated[int, Option(min=1, help="Images in a shard; a tar is one.")] = 10_000,
    ray: Annotated[bool, Option("--ray", help="Run on Ray: local, or $RAY_ADDRESS.")] = False,
    workers: Annotated[int | None, Option(min=1, help="With --ray, how many actors.")] = None,
) -> None:
    """Embed images, and save the vectors with their labels and other columns."""
    from clipdebias.io.embedding import embed

    written = embed(
        source,
        out,
        encoder=make_encoder(options),
        path=path,
        label=label,
        split=split,
        skip_bad=skip_bad,
        shard_size=shard_size,
        ray=ray,
        workers=workers,
        on_reading=_say,
    )
    _name_skipped(written.skipped)
    _say(str(written))


def _say(text: str) -> None:
    """Print at once, even where the terminal's encoding lacks a letter of the user's."""
    encoding = sys.stdout.encoding
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def _name_skipped(reasons: list[str]) -> None:
    for reason in reasons:
        print(f"Skipped: {reason}", file=sys.stderr)


@app.command()
def cache(
    unused_days: Annotated[
        float | None, Option(min=0, help="Delete the vectors of encoders unused for this long.")
    ] = None,
    max_mb: Annotated[
        float | None, Option(min=0, help="Delete the oldest vectors until the file is this small.")
    ] = None,
    clear: Annotated[bool, Option("--clear", help="Delete everything.")] = False,
) -> None:
    """Show what the cache holds, or prune it."""
    from clipdebias.encoding import upkeep
    from clipdebias.encoding.cache import Cache, default_folder

    store = Cache(default_folder())
    if clear:
        upkeep.clear(store)
    elif unused_days is not None or max_mb is not None:
        max_bytes = None if max_mb is None else round(max_mb * 1e6)
        print(
            f"Deleted {upkeep.prune(store, unused_days=unused_days, max_bytes=max_bytes):,} vectors"
        )
    print(f"{store.file}: {upkeep.file_size(store) / 1e6:,.1f} MB")
    for held in reversed(upkeep.holdings(store)):
        day = time.strftime("%Y-%m-%d", time.localtime(held.used)) if held.used else "unknown"
        size = f"{held.entries:>11,} vectors {held.size / 1e6:>9,.1f} MB"
        print(f"{size}  last used {day}  {held.encoder}: {held.kind}")
