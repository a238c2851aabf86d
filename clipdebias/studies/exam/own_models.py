"""Auditing a model that is no CLIP probe: a ResNet's last layer, trained on the exam's sets."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression

from clipdebias._utils.hub import bound_hub_timeout
from clipdebias.auditing.workflow import audit
from clipdebias.datasets.waterbirds import load_waterbirds
from clipdebias.encoding.encoder import Encoder
from clipdebias.studies.exam.drawing import ExamSet, write_set
from clipdebias.studies.exam.scoring import is_named
from clipdebias.studies.results import section

_NETWORK, _BATCH, _TOP = "resnet18.a1_in1k", 32, 10
_WATERBIRDS_WORDS = "background water forest sea ocean lake bamboo"


def mark_models(
    sets: Sequence[ExamSet], with_waterbirds: bool, encoder: Encoder, root: Path, work: Path
) -> str:
    bound_hub_timeout()
    network = timm.create_model(_NETWORK, pretrained=True, num_classes=0).eval()
    rows = []
    for name, given, later, words in _cases(sets, with_waterbirds, root, work):
        head = LogisticRegression(max_iter=1000).fit(features(network, given), given["label"])
        answers = pd.DataFrame(head.predict_proba(features(network, later)), columns=head.classes_)
        rows.append({"set": name} | mark_model(encoder, later, answers, words))
    return section(f"The last layer of {_NETWORK}, audited on even images", rows)


def _cases(
    sets: Sequence[ExamSet], with_waterbirds: bool, root: Path, work: Path
) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame, str]]:
    """A name, the training images, the audited ones, and the words for the shortcut, if any."""
    for exam in sets:
        words = exam.biases[0].words if exam.truth != "no shortcut" else ""
        yield exam.name, *write_set(exam, root, work), words
    if with_waterbirds:
        birds = load_waterbirds(root / "waterbirds")
        paths = list(map(str, birds.paths(np.arange(len(birds.label)))))
        rows = pd.DataFrame({"path": paths, "label": birds.label, 0: birds.background})
        given, later = (rows[birds.split == split] for split in ("train", "test"))
        yield "Waterbirds", given, later, _WATERBIRDS_WORDS


@torch.inference_mode()
def features(network: torch.nn.Module, images: pd.DataFrame) -> np.ndarray:
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    paths, found = images["path"].tolist(), []
    for start in range(0, len(paths), _BATCH):
        batch = [prepare(Image.open(path).convert("RGB")) for path in paths[start : start + _BATCH]]
        found.append(network(torch.stack(batch)).numpy())
    return np.vstack(found)


def mark_model(
    encoder: Encoder, images: pd.DataFrame, answers: pd.DataFrame, words: str
) -> dict[str, str]:
    """The audit gets paths, labels and answers. The true attribute, in column 0, only marks it."""
    images = images.reset_index(drop=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of small groups
        result = audit(
            images[["path", "label"]], predictions=answers, encoder=encoder, on_provisional=None
        )
    findings = result.findings
    marks = {
        "verdict": findings.verdict,
        "found": ", ".join(
            [one.name for one in findings.shortcuts]
            + [f"{one.name} (harder)" for one in findings.harder]
        ),
    }
    groups = [images["label"], *([images[0]] if 0 in images else [])]
    theirs, ours = (
        (said == images["label"]).groupby(groups).mean()
        for said in (answers.idxmax(axis=1), result.predictions["held_out_label"])
    )
    named = listed = doubted = ""
    if words:
        label, value = theirs.idxmin()
        is_failing = (images["label"] == label) & (images[0] == value)
        exceptions = findings.advice.exceptions.query("label == @label").index.unique()
        least_sure = answers[label][images["label"] == label].nsmallest(_TOP).index
        listed, doubted = (
            f"{is_failing[rows[:_TOP]].sum() / _TOP:.1f}" for rows in (exceptions, least_sure)
        )
        named = "yes" if any(is_named(one, words) for one in findings.shortcuts) else "no"
    return marks | {
        "named": named,
        "precision at 10": listed,
        "by confidence": doubted,
        "its worst group": f"{100 * theirs.min():.1f}",
        "ours": f"{100 * ours.min():.1f}",
    }
