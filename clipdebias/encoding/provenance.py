"""Whether two sets of vectors come from one encoder."""

from typing import Final, Literal, NotRequired, TypedDict

from clipdebias.encoding.configs import ModelConfig

Precision = Literal["exact", "auto", "fast"]
Framing = Literal["crop", "whole"]


class Description(TypedDict):
    """What `Encoder.description` gives."""

    model: str
    pretrained: str
    precision: Precision
    framing: NotRequired[Framing]
    weights: str
    config: ModelConfig
    preprocessing: dict[str, object]


# Names and precision are left out: they change no vector by more than its precision level allows.
_DECIDING: Final = ("weights", "config", "preprocessing")


def require_same_encoder(expected: Description, given: Description, what: str) -> None:
    if differing := [key for key in _DECIDING if expected[key] != given[key]]:
        raise ValueError(
            f"{what} needs embeddings from {name_of(expected)}, but got them from another encoder, "
            f"{name_of(given)}, which differs in its {' and '.join(differing)}"
        )


def name_of(description: Description) -> str:
    return f"{description['model']} ({description['pretrained']})"
