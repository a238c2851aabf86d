"""Find the shortcut that a classifier on frozen CLIP embeddings has learnt, and remove it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clipdebias.encoding.encoder import Encoder as Encoder
    from clipdebias.encoding.results import Parts as Parts
    from clipdebias.encoding.sources import BadImageError as BadImageError
    from clipdebias.metrics.groups import GroupReport as GroupReport
    from clipdebias.metrics.groups import group_report as group_report
    from clipdebias.probes import DFR as DFR
    from clipdebias.probes import DebiasedProbe as DebiasedProbe
    from clipdebias.probes import LinearProbe as LinearProbe
    from clipdebias.probes import ProjectedProbe as ProjectedProbe
    from clipdebias.probes import ZeroShotClassifier as ZeroShotClassifier
    from clipdebias.projection import project_out as project_out
    from clipdebias.similarity import zero_shot as zero_shot

__version__ = "0.1.0"

# Imported on first use, so that `project_out` does not wait for scikit-learn or pandas.
_HOMES = {
    "BadImageError": "encoding.sources",
    "DFR": "probes",
    "DebiasedProbe": "probes",
    "Encoder": "encoding.encoder",
    "GroupReport": "metrics.groups",
    "LinearProbe": "probes",
    "Parts": "encoding.results",
    "ProjectedProbe": "probes",
    "ZeroShotClassifier": "probes",
    "group_report": "metrics.groups",
    "project_out": "projection",
    "zero_shot": "similarity",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'clipdebias' has no attribute {name!r}")
    return getattr(import_module(f"clipdebias.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
