"""A word for the subject of a set of photos."""

from collections.abc import Sequence

from clipdebias.encoding.encoder import Encoder
from clipdebias.encoding.sources import Source

_SUBJECTS = (
    "animal, bird, fish, insect, person, face, vehicle, plant, flower, fruit, meal, tool, toy, "
    "device, garment, shape, letter, object"
)
_SAMPLED = 24


def guess_subject(encoder: Encoder, paths: Sequence[Source]) -> str:
    """The general noun that best fits a sample of the images."""
    nouns = _SUBJECTS.split(", ")
    sample = encoder.images(paths[:: -(-len(paths) // _SAMPLED)])
    fits = sample @ encoder.texts([f"a photo of a {noun}" for noun in nouns]).T
    return nouns[fits.mean(axis=0).argmax()]
