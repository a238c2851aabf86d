"""Putting words to things: the subject of a set of photos, and its shortcut."""

from collections.abc import Sequence

import numpy as np

from clipdebias._utils.arrays import unit
from clipdebias._utils.labels import within_class_effects
from clipdebias.encoding.encoder import Encoder

_SUBJECTS = (
    "animal, bird, fish, insect, person, face, vehicle, plant, flower, fruit, meal, tool, toy, "
    "device, garment, shape, letter, object"
)
_VOCABULARY = """
forest, bamboo, jungle, branches, leaves, bushes, grass, lawn, meadow, pasture, farmland, garden,
flowers, moss, mud, soil, gravel, rocks, cliffs, mountains, hills, canyon, cave, desert, sand,
dunes, beach, coast, ocean, waves, lake, pond, river, waterfall, marsh, underwater, swimming pool,
harbour, boats, ice, snow, glacier, sky, clouds, fog, rain, sunset, night, sunshine, shadows,
autumn, city, street, highway, pavement, car park, railway, airport, bridge, buildings, temple,
tower, ruins, brick wall, concrete, fence, cage, wire mesh, barn, zoo, park, playground, stadium,
sports field, stage, red carpet, crowd, shop, restaurant, kitchen, living room, bedroom, bathroom,
office, classroom, hospital, laboratory, factory, garage, car interior, indoors, outdoors, sofa,
bed, blanket, carpet, wooden floor, tiles, table, plate, shelves, curtains, window, door,
cardboard box, paper, fabric, metal, glass, plastic, a plain white background, a plain black
background, a studio backdrop, a man, a woman, a child, a baby, a teenager, an elderly person,
hands, a beard, a moustache, wrinkles, long hair, short hair, blond hair, dark hair, grey hair, a
bald head, make-up, lipstick, jewellery, glasses, sunglasses, a hat, a suit and tie, a dress, a
uniform, a smile, a collar, a leash, a ball, food, text, a watermark, a logo, a caption, a border,
a ruler, a marker pen, a screenshot, a drawing, a painting, a cartoon, a 3D render, an old
photograph, black and white, blur, noise, pixelation, a close-up, a distant view, an aerial view,
a side view, camera flash, darkness, bright light, red, orange, yellow, green, blue, purple, pink,
brown, grey, white, black, stripes, spots
"""
_SAMPLED = 24


def guess_subject(encoder: Encoder, paths: Sequence[str]) -> str:
    """The general noun that best fits a sample of the images."""
    nouns = _SUBJECTS.split(", ")
    sample = encoder.images(paths[:: -(-len(paths) // _SAMPLED)])
    fits = sample @ encoder.texts([f"a photo of a {noun}" for noun in nouns]).T
    return nouns[fits.mean(axis=0).argmax()]


def shortcut_words(
    encoder: Encoder, rows: np.ndarray, classes: np.ndarray, values: np.ndarray, count: int = 6
) -> list[list[str]]:
    """For each value of the shortcut, the words that best tell it from the others."""
    words = " ".join(_VOCABULARY.split()).split(", ")
    prompts = encoder.texts([f"a photo of {word}" for word in words])
    fits = within_class_effects(rows, classes, values) @ unit(prompts - prompts.mean(axis=0)).T
    return [[words[i] for i in np.argsort(-fit)[:count] if fit[i] > 0] for fit in fits]
