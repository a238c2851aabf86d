"""Find the shortcut that a classifier on frozen CLIP embeddings has learnt, and remove it."""

from typing import TYPE_CHECKING

from clipdebias.lazy import on_first_use

if TYPE_CHECKING:
    from clipdebias.auditing.workflow import audit as audit
    from clipdebias.classifier import Classifier as Classifier
    from clipdebias.classifier import load_classifier as load_classifier
    from clipdebias.encoding.encoder import Encoder as Encoder
    from clipdebias.encoding.results import Parts as Parts
    from clipdebias.encoding.sources import BadImageError as BadImageError
    from clipdebias.labelled import load_labelled as load_labelled
    from clipdebias.metrics.groups import GroupReport as GroupReport
    from clipdebias.metrics.groups import group_report as group_report
    from clipdebias.probes import DFR as DFR
    from clipdebias.probes import DebiasedProbe as DebiasedProbe
    from clipdebias.probes import DebiasedZeroShot as DebiasedZeroShot
    from clipdebias.probes import LinearProbe as LinearProbe
    from clipdebias.probes import ProjectedProbe as ProjectedProbe
    from clipdebias.probes import ZeroShotClassifier as ZeroShotClassifier
    from clipdebias.projection import project_out as project_out
    from clipdebias.search import ImageSearch as ImageSearch
    from clipdebias.similarity import zero_shot as zero_shot
    from clipdebias.storage.reading import load_embeddings as load_embeddings

__version__ = "0.1.0"

# Imported on first use, so that `project_out` does not wait for scikit-learn or pandas.
_HOMES = {
    "BadImageError": "encoding.sources",
    "Classifier": "classifier",
    "DFR": "probes",
    "DebiasedProbe": "probes",
    "DebiasedZeroShot": "probes",
    "Encoder": "encoding.encoder",
    "GroupReport": "metrics.groups",
    "ImageSearch": "search",
    "LinearProbe": "probes",
    "Parts": "encoding.results",
    "ProjectedProbe": "probes",
    "ZeroShotClassifier": "probes",
    "audit": "auditing.workflow",
    "group_report": "metrics.groups",
    "load_classifier": "classifier",
    "load_embeddings": "storage.reading",
    "load_labelled": "labelled",
    "project_out": "projection",
    "zero_shot": "similarity",
}
__all__ = list(_HOMES)
__getattr__ = on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
