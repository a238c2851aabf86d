"""Classifier heads on frozen embeddings. All are scikit-learn estimators."""

from clipdebias.probes.debiased import DebiasedProbe
from clipdebias.probes.dfr import DFR
from clipdebias.probes.linear import LinearProbe
from clipdebias.probes.projected import ProjectedProbe
from clipdebias.probes.zero_shot import ZeroShotClassifier

__all__ = ["DFR", "DebiasedProbe", "LinearProbe", "ProjectedProbe", "ZeroShotClassifier"]
