"""What people call their columns, splits and folders."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache

# Column names, as `plain` spells them.
PATH_COLUMNS = (
    "path", "imagepath", "imgpath", "filepath", "filepaths", "paths", "filename", "filenames",
    "file", "fname", "image", "images", "img", "imagefile", "imagefilename", "imgfilename",
    "imagename", "imgname", "picture", "photo",
)  # fmt: skip
ID_COLUMNS = ("imageid", "imgid", "fileid", "idcode", "id", "name")
LABEL_COLUMNS = (
    "label", "labels", "labelname", "labelid", "class", "classes", "classname", "classid",
    "classlabel", "classindex", "cls", "category", "categoryname", "categoryid", "target", "y",
    "groundtruth", "finelabel", "coarselabel",
)  # fmt: skip
# These are as often a suspect, so they count only where nothing else gives labels.
LIKELY_LABEL_COLUMNS = ("species", "breed", "diagnosis", "dx", "disease", "emotion", "digit")
SPLITS = ("train", "validation", "test")
SPLIT_COLUMNS = ("split", "splits", "set", "subset", "dataset", "partition", "phase", "usage")
_BOX_COLUMN = re.compile(r"b?box(es|[xywh].*)?|boundingbox(es)?|objects|[xy](min|max|center)")

# What a cell may say. Folders may say more, as their neighbours show that they are splits.
SPLIT_CELLS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SPLIT_WORDS = {
    **SPLIT_CELLS,
    "trn": "train",
    "tst": "test",
    **dict.fromkeys(("eval", "evaluation"), "validation"),
    **dict.fromkeys(("holdout", "pred", "predict", "prediction"), "test"),
    **dict.fromkeys(("unlabeled", "unlabelled"), "test"),
}
_FILLERS = (
    "images", "image", "imgs", "img", "jpeg", "jpg", "png", "photos", "pictures", "pics", "files",
    "dataset", "data", "set", "split", "folder", "dir", "all", "unknown", "of", "tar", "parquet",
)  # fmt: skip
_OUTPUT_WORDS = (
    "pred", "preds", "predicted", "prediction", "predictions", "prob", "probs", "proba",
    "probability", "probabilities", "logit", "logits", "softmax", "confidence", "correct",
    "misclassified", "unfamiliar",
)  # fmt: skip
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")  # of snake_case or camelCase
_GLUED = re.compile(f"({'|'.join(_SPLIT_WORDS)})({'|'.join(_FILLERS)})?")  # as in "trainset"


def plain(name: str) -> str:
    """A column's name without its case and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def folded(name: str) -> str:
    """A name without its case and stray spaces."""
    return " ".join(name.casefold().split())


def called(names: Iterable[str], usual: Collection[str]) -> list[str]:
    """Those of the columns `names` that have one of the `usual` names."""
    return [name for name in names if plain(name) in usual]


def is_box(name: str) -> bool:
    """Whether a column holds a box, or a part of one."""
    return bool(_BOX_COLUMN.fullmatch(plain(name)))


def is_output(name: str) -> bool:
    """Whether a column holds what some model made of each picture, and nothing of the picture."""
    return any(word.lower() in _OUTPUT_WORDS for word in _WORD.findall(name))


def is_filler(name: str) -> bool:
    """Whether a folder's name says no more than "pictures"."""
    words = [word.lower() for word in _WORD.findall(name) if not word.isdigit()]
    return bool(words) and all(word in _FILLERS for word in words)


@lru_cache(4096)
def split_in(name: str) -> tuple[str, str] | None:
    """The one split that a name mentions, and what else it says: "seg_train" is train and "seg"."""
    splits, rest = set(), []
    for word in _WORD.findall(name):
        if found := _GLUED.fullmatch(word.lower()):
            splits.add(_SPLIT_WORDS[found[1]])
        elif word.lower() not in _FILLERS and not word.isdigit():
            rest.append(word)
    return (splits.pop(), "_".join(rest)) if len(splits) == 1 else None
