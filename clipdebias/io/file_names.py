"""The classes that pictures' own names show, as in cat.12.jpg."""

import re
from collections import Counter
from collections.abc import Sequence

from clipdebias.io.names import split_in

_GAP, _LETTER = r"[\s._(-]", r"[^\W\d_]"
# In order of trust. The first that sorts nearly all training pictures into classes is taken.
_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        rf"^((?:\D*{_GAP})?{_LETTER}{{3,}})\d+$",  # cardboard75
        rf"^(\D+){_GAP}",  # great_dane_12, cat (3), cat.9f3a
        rf"^(\D+?){_GAP}*\d+\)?$",  # either
        rf"\d{_GAP}*(\D+)$",  # 0012_cat
        rf"\d{_GAP}+(\D+){_GAP}",  # 0012_cat_2
        rf"^(.*{_LETTER}.*){_GAP}",  # covid19_004
        r"^(\d{1,3})[._-][^._-]+$",  # 7_0412
    )
]
# What cameras and scripts call any picture.
_STOCK = (
    "images?|img|im|photo|pic|picture|dsc[nf]?|pxl|dji|gopr|sam|screenshot|scan|frame|id|"
    "download|untitled|whatsapp|copy|jpe?g|png"
)
_STOCK_ENDS = re.compile(rf"^(({_STOCK})({_GAP}+|$)|{_GAP})+|({_GAP}+({_STOCK})?)$", re.I)
_SLACK = 0.1  # the share of pictures that may have no class, or one of their own


def stems(paths: Sequence[str]) -> list[str]:
    """The files' names, without their folders and suffixes."""
    names = (path.replace("\\", "/").rpartition("/")[2] for path in paths)
    return [(n.rpartition(".")[0] or n).encode(errors="backslashreplace").decode() for n in names]


def name_part(names: Sequence[str], number: int) -> list[str]:
    """One of the parts between each name's underscores, dashes or dots, counted from 1."""
    return ["".join(re.split(r"[._-]", name)[number - 1 : number]) for name in names]


def classes_in_names(
    names: Sequence[str], split: Sequence[str] | None
) -> tuple[list[str], list[str] | None] | None:
    """Each picture's class, and its split if the names show that too; or None."""
    for pattern in _PATTERNS:
        label, named_split = _without_splits(_matches(pattern, names))
        sides = split or named_split or ["train"] * len(names)
        taught = "train" if "train" in sides else next(filter(None, sides))
        counts = Counter(name for name, side in zip(label, sides, strict=True) if side == taught)
        total, odd = counts.total(), counts.pop("", 0) + sum(n == 1 for n in counts.values())
        if len(counts) > 1 and odd <= _SLACK * total:
            # A split in which no name is a class, such as test/0001.jpg, has no labels.
            known = {side for name, side in zip(label, sides, strict=True) if name in counts}
            label = [name * (side in known) for name, side in zip(label, sides, strict=True)]
            return label, named_split
    return None


def known_classes_in_names(names: Sequence[str], classes: set[str]) -> list[str] | None:
    """Each picture's class, if every name shows one of `classes`."""
    found = (_matches(pattern, names) for pattern in _PATTERNS)
    return next((label for label in found if set(label) <= classes), None)


def _matches(pattern: re.Pattern[str], names: Sequence[str]) -> list[str]:
    found = [match[1] if (match := pattern.search(name)) else "" for name in names]
    trimmed = {text: _STOCK_ENDS.sub("", text) for text in set(found)}
    return [trimmed[text] for text in found]


def _without_splits(label: list[str]) -> tuple[list[str], list[str] | None]:
    """Take train_cat and test_cat apart."""
    parts = {}
    for text in set(label):
        if (found := split_in(text)) is None:
            return label, None
        parts[text] = found
    if len({split for split, _ in parts.values()}) < 2:
        return label, None
    return [parts[text][1] for text in label], [parts[text][0] for text in label]
