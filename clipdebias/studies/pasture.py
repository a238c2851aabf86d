"""`clipdebias bench pasture`: a prompt stands for more than it names (Dai and Joshi, 2024)."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from clipdebias.encoding.encoder import Encoder
from clipdebias.io.reading import load_labelled
from clipdebias.metrics import class_signal_removed, prompt_gap
from clipdebias.studies.results import frame_rows, section

_PLACES = ("pasture", "desert")
_CONTROLS = ("a keyboard", "a violin", "a staircase", "a teacup", "an umbrella")


def bench_pasture(encoder: Encoder, root: Path) -> Iterator[str]:
    photos = load_labelled(root)
    animal = np.asarray(photos.label)
    is_cow = np.char.startswith(np.char.lower(animal), "cow")
    if len(set(animal)) != 2 or is_cow.all() or not is_cow.any():
        raise ValueError(f"{root} must have two subfolders: cow/ and camel/")
    X = encoder.images(photos.paths)
    places, controls = (
        encoder.named_texts([f"a photo of {thing}" for thing in things])
        for things in (_PLACES, _CONTROLS)
    )
    table = prompt_gap(X[is_cow], X[~is_cow], places, controls).table
    table["class_signal"] = class_signal_removed(X, is_cow, places | controls).table["removed"]
    yield section(
        "Cosine to cows, less cosine to camels",
        frame_rows(table, "Prompt"),
        f"{is_cow.sum()} cows and {(~is_cow).sum()} camels. class_signal is the share of the gap "
        "between their means that projecting the prompt out would remove.",
    )
