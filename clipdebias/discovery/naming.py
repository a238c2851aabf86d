"""Saying what an attribute is: by the words that it moves towards, or by its pixels."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from clipdebias._utils.arrays import unit
from clipdebias._utils.classes import Classes
from clipdebias.discovery.clues import Clues
from clipdebias.discovery.vocabulary import TECHNICAL, WORDS
from clipdebias.encoding.measuring import STATISTICS

Origin = Literal["column", "prompts", "background", "concept", "pixels", "file"]

CLEAR_WORD = 0.27  # the cosine between a word and an attribute's effect
CLEAR_STATISTIC = 2.0  # standard deviations between the two sides
_IN_BACKGROUND = 3.0  # times as large an effect there as on the subject
_MOST_WORDS = 8
_TITLED = ("style", "gender", "age", "skin tone", "expression")  # whose words are not names

# For each statistic: a name, what low and high values are, and words for it.
_COLOUR = "colour cast", "bluer", "warmer", "colour cast, tint"
_GREEN = "colour cast", "pinker", "greener", "colour cast, tint"
_LIGHT = "brightness", "darker", "brighter", "dark, bright, exposure"
MEANINGS = {
    "brightness": _LIGHT,
    "highlights": _LIGHT,
    "contrast": ("contrast", "low contrast", "high contrast", "contrast, faded"),
    "shadows": ("contrast", "deep shadows", "pale shadows", "contrast, washed out"),
    "saturation": ("saturation", "pale colours", "vivid colours", "colour, greyscale, vivid"),
    "colour variety": ("monochrome", "monochrome", "in colour", "greyscale, black and white"),
    "warmth": _COLOUR,
    "highlight warmth": _COLOUR,
    "greenness": _GREEN,
    "highlight greenness": _GREEN,
    "sharpness": ("blur or sharpness", "blurry", "sharp", "blurry, low resolution"),
    "noise": ("noise", "smooth", "noisy", "noisy, grainy"),
    "flatness": ("flat patches", "textured", "flat", "blocky, pixelated, compression"),
    "tones": ("few tones", "many tones", "few tones", "posterised, JPEG compression"),
    "border": ("border", "no border", "border", "border, frame"),
    "corners": ("dark corners", "dark corners", "light corners", "vignette, dark corners"),
    "streaks": ("streaks", "level streaks", "upright streaks", "stripes, motion blur"),
}


@dataclass(frozen=True)
class Naming:
    name: str = "hidden concept"
    source: Origin = "concept"
    topic: str = ""
    words: tuple[str, ...] = ()
    levels: tuple[str, str] = ("one side", "other side")
    is_reversed: bool = False  # whether it is the rows without the attribute that the name fits
    word_fit: float = 0.0
    statistic_fit: float = 0.0
    class_fit: float | None = None  # of the class names, if they are words

    @property
    def is_the_class(self) -> bool:
        """Whether a class's own name fits it about as well as any word."""
        return self.source != "pixels" and (self.class_fit or 0) > max(0.2, 0.9 * self.word_fit)

    @property
    def is_technical(self) -> bool:
        """Whether it clearly lies in how the picture was made, and not in what it shows."""
        is_clear = self.word_fit >= CLEAR_WORD or self.statistic_fit >= CLEAR_STATISTIC
        return self.source == "pixels" or (self.topic in TECHNICAL and is_clear)


class Namer:
    """Names attributes of some of the rows."""

    def __init__(self, clues: Clues, rows: np.ndarray) -> None:
        self.clues, self.rows = clues, rows
        self.classes = Classes(clues.classes[rows], len(clues.names))
        self.whole = self.classes.centred(clues.whole[rows])
        if clues.words is not None:
            self.words = unit(clues.words - clues.words.mean(axis=0))
            self.word_scores = self.whole @ self.words.T

    def __call__(self, has: np.ndarray) -> Naming:
        by_word, word_gap = self._by_word(has)
        if self.clues.statistics is None:
            return by_word
        gaps = self._gaps(has, self.classes.centred(self.clues.statistics[self.rows]))
        fit = float(np.abs(gaps).max())
        gaps[STATISTICS.index("brightness")] *= 1.6  # which moves the contrast with it
        best = np.argsort(-np.abs(gaps))[:3]
        meanings = [MEANINGS[STATISTICS[i]] for i in best if abs(gaps[i]) >= max(2, 0.6 * fit)]
        measured = [meaning[3].split(", ") for meaning in meanings]
        # A change of style moves every statistic, and is better told by its own name.
        is_style = by_word.topic == "style" and by_word.word_fit >= 0.75 * CLEAR_WORD
        if fit < max(CLEAR_STATISTIC, word_gap) or by_word.word_fit >= CLEAR_WORD or is_style:
            measured = measured if by_word.topic in (*TECHNICAL, "") else []
            words = _joined(by_word.words[:4], *measured, by_word.words)
            return replace(by_word, words=words, statistic_fit=fit)
        name, low, high, _ = meanings[0]
        words = _joined(measured[0][:2], by_word.words[:2], *measured[1:], by_word.words)
        is_reversed, fits = bool(gaps[best[0]] < 0), (by_word.word_fit, fit, by_word.class_fit)
        return Naming(name, "pixels", name, words, (low, high), is_reversed, *fits)

    def _by_word(self, has: np.ndarray) -> tuple[Naming, float]:
        """Also how many standard deviations apart the best word puts the two sides."""
        if (vocabulary := self.clues.words) is None:
            return Naming(), 0.0
        direction = unit(self.classes.effect(has, self.whole))
        cosines, gaps = self.words @ direction, self._gaps(has, self.word_scores)
        # A word must both point along the effect and tell the two sides apart.
        order = np.argsort(-(cosines**2) * np.abs(gaps))[:_MOST_WORDS]
        best, is_reversed = WORDS[order[0]], bool(cosines[order[0]] < 0)
        opposites = (WORDS[i] for i in order if (cosines[i] < 0) != is_reversed)
        opposite = next((w.text for w in opposites if w.topic == best.topic), f"no {best.text}")
        class_fit = None
        if self.clues.class_words is not None:
            own = unit(self.clues.class_words - vocabulary.mean(axis=0))
            class_fit = float(np.abs(own @ direction).max())
        naming = Naming(
            best.topic if best.topic in _TITLED else best.text,
            topic=best.topic,
            words=tuple(WORDS[i].text for i in order),
            levels=(opposite, best.text),
            is_reversed=is_reversed,
            word_fit=float(np.abs(cosines[order[:3]]).max()),
            class_fit=class_fit,
        )
        if best.topic == "background" or (best.topic == "object" and self._is_in_background(has)):
            naming = replace(naming, name="background", source="background", topic="background")
        return naming, float(abs(gaps[order[0]]))

    def _is_in_background(self, has: np.ndarray) -> bool:
        if (parts := self.clues.parts) is None:
            return False
        behind, on_subject = (
            np.linalg.norm(self.classes.effect(has, part[self.rows]))
            for part in (parts.background, parts.foreground)
        )
        return bool(behind > _IN_BACKGROUND * on_subject)

    def _gaps(self, has: np.ndarray, centred: np.ndarray) -> np.ndarray:
        """The attribute's effect on each column, in standard deviations of what is left."""
        effects, share = self.classes.effect(has, centred), self.classes.centred(1.0 * has).var()
        left = np.einsum("nd,nd->d", centred, centred) / len(centred) - share * effects**2
        return effects / np.sqrt(left.clip(1e-6 * effects**2 + 1e-12))


def _joined(*lists: tuple[str, ...] | list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(word for words in lists for word in words))[:_MOST_WORDS]
