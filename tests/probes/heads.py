"""Every head, with the least that it needs in order to fit."""

import numpy as np

from clipdebias import probes
from clipdebias.probes.base import Head

_PUBLIC = {name: getattr(probes, name) for name in probes.__all__}
HEADS = {n: c for n, c in _PUBLIC.items() if isinstance(c, type) and issubclass(c, Head)}

# What `fit` uses beside X and y. A head that trains also takes `validation`.
USES = dict.fromkeys(HEADS, ()) | {
    "Backdoor": ("attribute",),
    "CausalBalancing": ("environment", "attribute"),
    "CMLE": ("attribute",),
    "DebiasedProbe": ("attribute", "background"),
    "DebiasedZeroShot": ("attribute", "background"),
    "DFR": ("attribute",),
    "GroupDRO": ("attribute",),
    "LEACE": ("attribute",),
    "LinearProbe": ("attribute",),
    "LNL": ("attribute",),
    "ProjectedProbe": ("attribute", "background"),
    "TIE": ("attribute",),
}
_NEEDS_LABELS = {"CausalBalancing", "CMLE", "DFR", "GroupDRO", "LEACE", "LNL"}
_QUICK = {
    "AFR": {"epochs": 1},
    "ATED": {"epochs": 1, "hidden": 16, "learning_rate": 0.02},
    "CausalBalancing": {"epochs": 1, "first_epochs": 1},
    "DFR": {"n_subsamples": 3},
    "LEACE": {"C": 1.0},
    "LNL": {"epochs": 1, "learning_rate": 0.02},
    "MLPProbe": {"epochs": 1, "hidden": 16, "learning_rate": 0.02},
    "ProjectedProbe": {"head": probes.LinearProbe(C=1), "k": 1},
    "TED": {"epochs": 1, "hidden": 16, "learning_rate": 0.02},
}


def quick_settings(name):
    return _QUICK.get(name, {"epochs": 1} if hasattr(HEADS[name], "epochs") else {})


def vector_settings(name, prompts, idle):
    """The settings that are embeddings: class prompts, and an `idle` direction for the rest."""
    pairs = np.array([[idle, -idle]])
    offered = {"class_embeddings": prompts, "spurious": pairs[0], "pool": pairs[0]}
    offered |= dict.fromkeys(["pairs", "harmful", "helpful"], pairs)
    fields = HEADS[name].__dataclass_fields__
    return {setting: value for setting, value in offered.items() if setting in fields}


def needed_labels(name, labels):
    return {USES[name][0]: labels} if name in _NEEDS_LABELS else {}
