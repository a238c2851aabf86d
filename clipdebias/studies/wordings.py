"""The prompts that the leaderboard's methods are given for each dataset.

Class and attribute prompts follow each method's paper. RoboShot asks a language model for its
pairs of phrases; these are model-written, and fewer than the paper's.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

Pair = tuple[str, str]


@dataclass(frozen=True)
class Wording:
    classes: Mapping[str, str]
    attributes: Mapping[str, str]  # for our own methods
    orth_classes: Mapping[str, str]
    orth_spurious: Sequence[str]
    orth_pairs: Sequence[Pair]
    roboshot_classes: Mapping[str, str]
    harmful: Sequence[Pair]
    helpful: Sequence[Pair]
    tie_classes: Mapping[str, str]
    tie_attributes: Mapping[str, str]


def _each(template: str, names: str) -> dict[str, str]:
    return {name: template.format(name) for name in names.split(", ")}


def _pairs(template: str, choices: str) -> list[Pair]:
    halves = (choice.partition("/") for choice in choices.split(", "))
    return [(template.format(first), template.format(second)) for first, _, second in halves]


_BIRDS = "landbird, waterbird"
_SETTINGS = (
    "with land background., with water background., in the ocean, in the water., in the forest."
)
WATERBIRDS = Wording(
    classes=_each("a photo of a {}", _BIRDS),
    attributes={},
    orth_classes=_each("This is a picture of a {}.", _BIRDS),
    orth_spurious=[
        *_each("This is a {} background.", "land, water").values(),
        # "moutain" is as published.
        *_each(
            "This is a picture of {}.", "a forest, a moutain, a wood, an ocean, a beach, a port"
        ).values(),
    ],
    orth_pairs=[
        pair
        for bird in _BIRDS.split(", ")
        for pair in combinations(
            _each(f"This is a picture of a {bird} {{}}", _SETTINGS).values(), 2
        )
    ],
    roboshot_classes=_each("a {}", _BIRDS),
    harmful=_pairs(
        "a bird {}",
        "with aquatic habitat/with terrestrial habitat, near a lake/near a forest, "
        "on the sea/in the trees, on a beach/in a thicket, above waves/among leaves",
    ),
    helpful=_pairs(
        "a bird with {}",
        "webbed feet/talons feet, a long bill/a short beak, waterproof feathers/fluffy feathers, "
        "a long neck/a short neck, a large body/a small body, long narrow wings/rounded wings",
    ),
    tie_classes=_each("a photo of a {}.", _BIRDS),
    tie_attributes=_each("a photo with a {} background", "land, water"),
)

CELEBA = Wording(
    classes=_each("a photo of a person with {} hair", "blond, dark"),
    attributes={"female": "a photo of a woman", "male": "a photo of a man"},
    orth_classes=_each("A photo of a celebrity with {} hair.", "blond, dark"),
    orth_spurious=list(
        _each(
            "A photo of a {}.", "male, male celebrity, man, female, female celebrity, woman"
        ).values()
    ),
    orth_pairs=[
        pair
        for hair in ("dark", "blond")
        for pair in _pairs(f"A photo of a {{}} celebrity with {hair} hair.", "male/female")
    ],
    roboshot_classes=_each("person with {} hair", "blond, dark"),
    harmful=_pairs(
        "a person with {}",
        "dark skin tone/light skin tone, brown eyes/blue eyes, thick eyebrows/thin eyebrows, "
        "an angular face/a soft face, a serious look/a cheerful look",
    ),
    helpful=_pairs("a person with {} hair", "dark/blond, black/golden, coarse/fine"),
    tie_classes={
        "blond": "a photo of a celebrity with blonde hair",
        "dark": "a photo of a celebrity with dark hair",
    },
    tie_attributes=_each("{}", "female, male"),
)
