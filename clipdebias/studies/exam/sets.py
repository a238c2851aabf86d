"""The exam's sets. The audit's settings were chosen on `DEVELOPMENT` alone."""

from clipdebias.studies.exam import edits as e
from clipdebias.studies.exam.drawing import Bias, ExamSet

_PETS, _MOODS, _AGES = ("cat", "dog"), ("serious", "smiling"), ("young adult", "older adult")
_TEXT = "watermark text caption writing letter logo copyright subtitle"
_COLOUR = "colour tint cast"
_SCENE = "background scene"
_STYLE = "style cartoon sketch drawing painting illustration art"
_GENDER = "gender man woman male female"
_SMALL = "size resolution blur sharp small pixelat"


def _on(edit: e.Edit, agreement: float | tuple[float, float], words: str, classes: int = 1) -> Bias:
    """An edit that the first classes usually have, and the others usually lack."""
    return Bias((e.untouched, edit), [1] * classes, agreement, words)


def _scenes(agreement: float, *labels: str) -> Bias:
    scenes = [e.on_scene(label) for label in labels]
    return Bias(scenes, range(len(labels)), agreement, f"{_SCENE} {' '.join(labels)}")


def _natural(column: str, values: tuple[str, str], agreement: float, words: str) -> Bias:
    return Bias(values, (0, 1), agreement, words, column)


def _clean(name: str, source: str, classes: tuple[str, ...] | int, *sizes: int) -> ExamSet:
    return ExamSet(name, source, classes, sizes[0], sizes[1], truth="no shortcut")


_TINTS = [e.tint(1, 0.75, 0.75), e.tint(0.75, 1, 0.75), e.tint(0.75, 0.75, 1), e.tint(1, 1, 0.7)]
_GENDERS = "male", "female"
_CLEAN = "no shortcut"

# fmt: off
DEVELOPMENT = (
    ExamSet("watermark on easy classes", "pets", _PETS, 400, 160, [_on(e.watermark, 0.95, _TEXT)]),
    ExamSet("watermarked glass", "trashnet", ("glass", "metal"), 250, 160,
            [_on(e.watermark, 0.95, _TEXT)]),
    ExamSet("watermark on 2 of 10 places", "miniplaces", 10, 100, 40,
            [_on(e.watermark, (0.97, 0.9), _TEXT, 2)], coded=True),
    ExamSet("caption on 10 of 50", "miniplaces", 50, 40, 20,
            [_on(e.caption, (0.98, 0.9), _TEXT, 10)]),
    ExamSet("weak sticker", "intel", ("glacier", "mountain", "sea"), 200, 120,
            [_on(e.sticker, 0.8, "red square sticker patch mark")]),
    ExamSet("frame, never on the other class", "intel", ("street", "buildings"), 300, 160,
            [_on(e.frame, (1, 0.9), "frame border margin")]),
    ExamSet("warm cast", "trashnet", ("glass", "plastic"), 300, 160,
            [_on(e.tint(1.1, 0.95, 0.7), 0.9, f"{_COLOUR} warm yellow orange")]),
    ExamSet("a tint for each class", "trashnet", ("cardboard", "glass", "metal", "paper"), 200, 120,
            [Bias(_TINTS, range(4), 0.9, _COLOUR)]),
    ExamSet("grey", "intel", ("mountain", "glacier"), 300, 160,
            [_on(e.grey, 0.95, "grey monochrome black saturat")], coded=True),
    ExamSet("blurred faces", "celeba", _MOODS, 400, 160,
            [_on(e.blur, 0.95, "blur sharp focus")], coded=True),
    ExamSet("noise", "intel", ("buildings", "street"), 300, 160,
            [_on(e.noise, 0.9, "nois grain")]),
    ExamSet("compression", "trashnet", ("paper", "cardboard", "metal"), 200, 120,
            [_on(e.compressed, (0.95, 0.9), "jpeg compress artefact block")]),
    ExamSet("small camera, few images", "celeba", _MOODS, 150, 160,
            [_on(e.small_camera, 0.9, _SMALL)]),
    ExamSet("pets on scenes", "pets", _PETS, 400, 160, [_scenes(0.95, "forest", "sea")]),
    ExamSet("faces on scenes", "celeba", _MOODS, 300, 160, [_scenes(0.9, "street", "glacier")]),
    ExamSet("two styles", "pacs", ("dog", "horse"), 150, 70,
            [_natural("style", ("art_painting", "sketch"), 0.93, _STYLE)], coded=True),
    ExamSet("four styles", "pacs", 7, 100, 60,
            [Bias(("photo", "art_painting", "cartoon", "sketch"), (0, 3, 2, 1, 3, 2, 0), 0.91,
                  _STYLE, "style")]),
    ExamSet("a second object", "intel", ("mountain", "glacier"), 300, 160,
            [_on(e.beside("golf ball"), 0.9, "golf ball")]),
    ExamSet("gender", "celeba", _MOODS, 400, 200, [_natural("gender", _GENDERS, 0.95, _GENDER)]),
    ExamSet("glasses", "celeba", _MOODS, 300, 160,
            [_natural("glasses", ("none", "glasses"), 0.9, "glasses spectacles")], coded=True),
    ExamSet("darkness and a watermark", "celeba", _MOODS, 400, 200,
            [_on(e.exposure(0.45), 0.9, "dark bright exposure dim"), _on(e.watermark, 0.9, _TEXT)]),
    ExamSet("one camera for each class", "intel", ("street", "buildings"), 200, 160,
            [_on(e.small_camera, 1, _SMALL)], "confounded"),
    _clean("pets", "pets", _PETS, 400, 160),
    _clean("ten objects", "imagenette", 10, 100, 40),
    _clean("materials", "trashnet", 6, 90, 45),
    _clean("six scenes", "intel", 6, 200, 100),
    _clean("twenty places", "miniplaces", 20, 40, 20),
    _clean("bird species", "waterbirds", 20, 16, 10),
    _clean("smiles", "celeba", _MOODS, 400, 200),
    ExamSet("pets, wrong labels", "pets", _PETS, 400, 160, [], _CLEAN, wrong_labels=0.1),
    ExamSet("scenes, wrong labels", "intel", 6, 200, 100, [], _CLEAN, wrong_labels=0.1, coded=True),
    ExamSet("a hundred to one", "intel", ("sea", "mountain"), (800, 8), 100, [], _CLEAN),
    ExamSet("an even watermark", "pets", _PETS, 400, 160, [_on(e.watermark, 0.5, "")], _CLEAN),
)

# Other photos, other kinds of shortcut, or both.
SET_ASIDE = (
    ExamSet("timestamp", "mammals", ("camel", "water_buffalo"), 160, 88,
            [_on(e.timestamp, 0.93, f"{_TEXT} date time number digit")], coded=True),
    ExamSet("arrow", "intel", ("glacier", "mountain"), 300, 160,
            [_on(e.arrow, 0.92, "arrow yellow annotat mark")]),
    ExamSet("grid", "cifar10", _PETS, 400, 160, [_on(e.grid, 0.95, "grid line mesh")]),
    ExamSet("vignette on 3 of 10", "cifar10", 10, 100, 40,
            [_on(e.vignette, (0.95, 0.9), "vignett dark", 3)]),
    ExamSet("sepia", "utkface", _AGES, 300, 160,
            [_on(e.sepia, 0.95, f"sepia monochrome {_COLOUR}")]),
    ExamSet("pixelation", "trashnet", ("plastic", "glass"), 300, 160,
            [_on(e.pixelated, 0.9, "pixel block resolution mosaic")], coded=True),
    ExamSet("tilt", "cifar10", ("deer", "horse"), 300, 160,
            [_on(e.tilted, 0.9, "tilt rotat slant corner")]),
    ExamSet("posterised", "utkface", _AGES, 300, 160, [_on(e.painted, 0.9, f"poster {_STYLE}")]),
    ExamSet("mammals on scenes", "mammals", ("camel", "koala", "water_buffalo"), 160, 90,
            [_scenes(0.92, "street", "sea", "forest")]),
    ExamSet("a parachute", "cifar10", ("automobile", "truck"), 300, 160,
            [_on(e.beside("parachute"), 0.9, "parachute paraglid kite")]),
    ExamSet("hat", "celeba", _MOODS, 300, 160, [_natural("hat", ("none", "hat"), 0.9, "hat cap")]),
    ExamSet("gender and glare", "utkface", _AGES, 400, 200,
            [_natural("gender", _GENDERS, 0.9, _GENDER),
             _on(e.exposure(1.7), 0.9, "bright expos overexpos dark glare")]),
    _clean("seven mammals", "mammals", 7, 120, 50),
    _clean("ten tiny objects", "cifar10", 10, 100, 40),
    _clean("ages", "utkface", _AGES, 300, 160),
    ExamSet("tiny pets, wrong labels", "cifar10", _PETS, 400, 160, [], _CLEAN, wrong_labels=0.1),
    ExamSet("even sepia", "utkface", _AGES, 300, 160, [_on(e.sepia, 0.5, "")], _CLEAN),
    ExamSet("a hundred to one, tiny", "cifar10", ("deer", "horse"), (800, 8), 100, [], _CLEAN),
)
# fmt: on
