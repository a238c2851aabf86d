"""The words that a hidden concept may be given, by topic."""

import re
from collections.abc import Iterable
from typing import NamedTuple


class Word(NamedTuple):
    text: str
    topic: str
    prompt: str


# Topics that say how a picture was made or handled, and so are seldom what its label is about.
TECHNICAL = ("marks", "quality", "lighting", "colour", "style")

_TOPICS = {
    ("marks", "a photo with {}"): """
        watermark, text, caption, logo, copyright notice, stock photo watermark, subtitles,
        timestamp, date stamp, numbers, letters, handwriting, signature, stamp, label, barcode,
        QR code, sticker, emoji, icon, border, white frame, black frame, black bars, banner,
        rounded corners, arrow, circle drawn on it, ring, cross, star, triangle, square patch,
        red square, blue square, green square, yellow square, black box, white box, red dot,
        coloured dots, scribbles, pen marks, lines, diagonal line, grid lines, stripes, scan lines,
        checkerboard, scratches, dust spots, rain drops, ruler, scale bar, colour chart, crosshair,
        bounding box, censored patch, lens flare, reflection, round crop, black corners""",
    ("quality", "a photo, {}"): """
        blurry, out of focus, motion blur, sharp, oversharpened, noisy, grainy, speckled,
        pixelated, low resolution, high resolution, JPEG compression artefacts, blocky, posterised,
        dithered, halftone, glitched, distorted, stretched, fisheye, hazy, foggy, tilted, rotated,
        sideways, upside down, mirrored, zoomed in, cropped, close-up, far away, seen from above""",
    ("lighting", "a photo, {}"): """
        dark, underexposed, bright, overexposed, washed out, low contrast, high contrast, vignette,
        camera flash, backlit, shadows, night, daylight, sunset, night vision, infrared""",
    ("colour", "a photo, {}"): """
        black and white, greyscale, sepia, faded colours, saturated colours, inverted colours,
        negative, false colours, warm colour cast, cold colour cast, red tint, orange tint,
        yellow tint, green tint, cyan tint, blue tint, purple tint, pink tint""",
    ("style", "a {} of something"): """
        photograph, sketch, line drawing, pencil drawing, cartoon, clip art, comic, anime, painting,
        watercolour, illustration, engraving, embossed, edge outlines, 3D render, video game,
        pixel art, sculpture, toy, embroidery, graffiti, tattoo, poster, diagram, screenshot,
        scanned page, old photograph, polaroid, collage, meme, selfie, webcam picture,
        security camera footage, product photo, studio portrait, X-ray, thermal image""",
    ("background", "a photo of {}"): """
        forest, bamboo, jungle, trees, branches, leaves, bushes, grass, meadow, farmland, garden,
        flowers, mud, soil, gravel, rocks, cliffs, mountains, hills, canyon, cave, desert, sand,
        beach, coast, sea, ocean, water, waves, lake, river, waterfall, marsh, underwater,
        swimming pool, harbour, ice, snow, glacier, sky, clouds, rain, autumn, city, street, road,
        pavement, car park, railway, airport, bridge, buildings, temple, tower, ruins, brick wall,
        concrete, fence, cage, barn, zoo, park, playground, stadium, sports field, stage,
        red carpet, crowd, shop, restaurant, kitchen, living room, bedroom, bathroom, office,
        classroom, hospital, laboratory, factory, garage, car interior, indoors, outdoors, carpet,
        wooden floor, tiles, shelves, curtains, fabric, a white background, a black background,
        a grey background, a coloured background""",
    ("gender", "a photo of a {}"): "man, woman, male, female, boy, girl",
    ("age", "a photo of {}"): "a baby, a child, a teenager, a young person, an elderly person",
    ("skin tone", "a photo of a person with {}"): "dark skin, light skin",
    ("hair", "a photo of a person with {}"): """
        a beard, a moustache, long hair, short hair, blond hair, dark hair, red hair, grey hair,
        curly hair, a fringe, a bald head""",
    ("clothing", "a photo of a person wearing {}"): """
        glasses, sunglasses, a hat, a cap, a helmet, a headscarf, a face mask, make-up, lipstick,
        earrings, a necklace, a necktie, a suit, a dress, a uniform, sportswear, gloves""",
    ("expression", "a photo of a person {}"): "smiling, frowning, with an open mouth, in profile",
    ("object", "a photo of {}"): """
        a person, a face, a hand, feet, a dog, a cat, a bird, a fish, a horse, a cow, a sheep,
        a deer, a camel, an elephant, a bear, a monkey, a fox, a frog, a dolphin, an insect,
        a butterfly, a car, a truck, a bus, a train, a bicycle, a motorbike, a boat, an aeroplane,
        a helicopter, a parachute, a balloon, a kite, a ball, a golf ball, a tennis ball,
        a football, a frisbee, skis, a surfboard, a skateboard, a flag, a road sign,
        a traffic light, a fire hydrant, a petrol pump, a bench, a pole, wires, a net, a rope,
        a house, a church, an umbrella, a bag, a shoe, a collar, a leash, a saddle, a bird feeder,
        a plant pot, a chair, a sofa, a bed, a blanket, a table, a window, a door, a mirror, a lamp,
        a clock, a screen, a laptop, a keyboard, a phone, a camera, a radio, a microphone,
        a guitar, a brass instrument, a book, paper, a pen, a coin, a key, a tool, a chain saw,
        a machine, a tube, a bottle, a can, a cup, a plate, a bowl, cutlery, food, fruit, a cake,
        a cardboard box, a plastic bag, rubbish, a teddy bear, fire, smoke""",
}

WORDS = tuple(
    Word(text.removeprefix("an ").removeprefix("a "), topic, template.format(text))
    for (topic, template), texts in _TOPICS.items()
    for text in " ".join(texts.split()).split(", ")
)
PROMPTS = [word.prompt for word in WORDS]
_CLASS_TEMPLATES = "a photo of a {}", "a photo of {}", "a picture of the {}", "{}"


def class_prompts(names: Iterable[object]) -> list[str]:
    """Equally many prompts for each class; or none, if some label is no word, as 0 and 1 are."""
    texts = [str(name).replace("_", " ")[:200] for name in names]
    if not all(re.search(r"[^\W\d_]{2}", text) for text in texts):
        return []
    return [template.format(text) for text in texts for template in _CLASS_TEMPLATES]
