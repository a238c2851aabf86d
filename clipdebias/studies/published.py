"""Published worst-group accuracies, in percent. † is not checked against its paper."""

_COLUMNS = [
    ("waterbirds", "ViT-L-14"),
    ("waterbirds", "RN50"),
    ("waterbirds", "ViT-B-32"),
    ("celeba", "ViT-L-14"),
    ("celeba", "RN50"),
]
# From different papers, with different prompts and rules of selection. RoboShot's and TIE's
# ViT-L/14 has LAION's weights.
_METHODS = {
    "zero-shot": ("31.9", "35.4", "41.4", "", ""),
    "Orth-Cali": ("68.8†", "74.0†", "55.0", "76.1", "82.2†"),
    "RoboShot": ("45.2†", "", "", "82.6†", ""),
    "TIE": ("78.8", "53.0", "71.4", "84.6", "75.3"),
    "PPA": ("87.2†", "84.3†", "", "90.4†", "91.1†"),
    "Contrastive Adapter": ("86.9†", "83.7†", "", "84.6†", "90.0†"),
    "JTT": ("83.6†", "61.7", "", "", "60.2"),
    "CnC": ("84.5†", "61.2†", "", "", ""),
    "AFR": ("73.4†", "48.4†", "", "", ""),
    "GroupDRO": ("90.8†", "75.1", "", "88.3†", "84.1"),
    "DFR": ("89.7†", "73.2†", "", "85.6†", "80.0†"),
}

# Dai and Joshi (2024), arXiv 2405.14030: worst group (/ weighted average) for (ViT, RN50).
_STUDY = {
    ("waterbirds", "none (ERM head)", None): ("72.3 / 97.8", "61.4 / 96.6"),
    ("waterbirds", "random Places images", 1): ("70.1", "61.8"),
    ("waterbirds", "random Places images", 3): ("70.1", "62.2"),
    ("waterbirds", "random Places images", 10): ("71.8", "63.1"),
    ("waterbirds", "random nature images", 1): ("77.7", "62.9"),
    ("waterbirds", "random nature images", 3): ("79.0", "66.2"),
    ("waterbirds", "random nature images", 10): ("81.5", "61.5"),
    ("waterbirds", "random nature images", 20): ("82.4", "62.8"),
    ("waterbirds", "same class", 1): ("81.9", "73.5"),
    ("waterbirds", "same class", 3): ("86.3", "78.8"),
    ("waterbirds", "same class", 10): ("87.1", "74.0"),
    ("waterbirds", "same subclass", 1): ("84.3", "74.3"),
    ("waterbirds", "same subclass", 3): ("87.5", "79.8"),
    ("waterbirds", "same subclass", 10): ("87.9", "72.9"),
    ("waterbirds", "the image's own background", None): ("88.2 / 96.7", "79.3 / 93.8"),
    ("waterbirds", "background masked away, no projection", None): ("91.1 / 97.7", "87.2 / 96.3"),
    ("waterbirds", "group-reweighted head, C = 10", None): ("85.7 / 97.5", "80.4 / 94.2"),
    ("celeba", "none (ERM head)", None): ("47.2 / 94.8", "38.9 / 95.3"),
    ("celeba", "irrelevant text", 1): ("61.7 / 94.0", "50.6 / 95.0"),
    ("celeba", "opposite-gender text", 1): ("61.7 / 93.8", "45.6 / 95.0"),
    ("celeba", "same-gender text", 1): ("68.3 / 93.8", "52.2 / 95.1"),
    ("celeba", "an irrelevant image", 1): ("58.9 / 93.8", "55.6 / 94.4"),
    ("celeba", "an opposite-gender image", 1): ("66.7 / 85.5", "66.1 / 88.0"),
    ("celeba", "one male and one female image", 2): ("79.4 / 86.2", "81.1 / 87.4"),
    ("celeba", "a same-gender image", 1): ("83.9 / 87.6", "83.3 / 87.8"),
    ("celeba", "group-reweighted head, C = 10", None): ("89.4 / 90.7", "89.8 / 91.4"),
}


def published_method(dataset: str, model: str, method: str) -> str:
    figures = dict(zip(_COLUMNS, _METHODS.get(method, ()), strict=False))
    return figures.get((dataset, model.removesuffix("-quickgelu").replace("/", "-")), "")


def published_study(dataset: str, model: str, source: str, k: int | None) -> dict[str, str]:
    """A column's name and its cell."""
    vit, resnet = _STUDY.get((dataset, source, k), ("", ""))
    return {"Published (RN50)": resnet} if model.startswith("RN") else {"Published (ViT)": vit}
