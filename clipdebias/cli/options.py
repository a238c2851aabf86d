"""The encoder's options, which most commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from clipdebias.encoding.encoder import Encoder, Settings

type EncoderOptions = Settings  # those that the user gave


def _encoder_options(
    model: Annotated[
        str | None, Option(help="An open_clip model (ViT-B-32), hf-hub:REPO or local-dir:FOLDER.")
    ] = None,
    pretrained: Annotated[str | None, Option(help="A weights tag (openai) or file.")] = None,
    device: Annotated[str | None, Option(help="auto, all (every GPU), cpu, mps or cuda:N.")] = None,
    precision: Annotated[
        str | None, Option(help="exact, auto or fast (fast for an audit, otherwise auto).")
    ] = None,
    activation: Annotated[str | None, Option(help="A weights file's: gelu or quick_gelu.")] = None,
    cache: Annotated[bool, Option(help="Reuse embeddings (folder: $CLIPDEBIAS_CACHE).")] = True,
) -> None:
    """Only its signature is used."""


def with_encoder_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options to a command, which gets them as its first argument."""
    shared = inspect.signature(_encoder_options).parameters
    own = list(inspect.signature(command).parameters.values())[1:]

    @wraps(command)
    def run(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in shared}
        command({name: value for name, value in given.items() if value is not None}, **arguments)

    parameters = [*own, *shared.values()]
    run.__dict__["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def make_encoder(options: EncoderOptions) -> "Encoder":
    from clipdebias.encoding.encoder import Encoder

    return Encoder(**options)
