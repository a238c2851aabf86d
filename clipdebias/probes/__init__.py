"""Classifier heads on frozen embeddings. All are scikit-learn estimators."""

from typing import TYPE_CHECKING

from clipdebias.lazy import on_first_use

if TYPE_CHECKING:
    from clipdebias.probes.afr import AFR as AFR
    from clipdebias.probes.ated import ATED as ATED
    from clipdebias.probes.backdoor import Backdoor as Backdoor
    from clipdebias.probes.causal_balancing import CausalBalancing as CausalBalancing
    from clipdebias.probes.cmle import CMLE as CMLE
    from clipdebias.probes.cnc import CnC as CnC
    from clipdebias.probes.contrastive_adapter import ContrastiveAdapter as ContrastiveAdapter
    from clipdebias.probes.debiased import DebiasedProbe as DebiasedProbe
    from clipdebias.probes.dfr import DFR as DFR
    from clipdebias.probes.group_dro import GroupDRO as GroupDRO
    from clipdebias.probes.jtt import JTT as JTT
    from clipdebias.probes.leace import LEACE as LEACE
    from clipdebias.probes.linear import LinearProbe as LinearProbe
    from clipdebias.probes.lnl import LNL as LNL
    from clipdebias.probes.matching import BalancedBatchSampler as BalancedBatchSampler
    from clipdebias.probes.mlp import MLPProbe as MLPProbe
    from clipdebias.probes.ppa import PPA as PPA
    from clipdebias.probes.projected import ProjectedProbe as ProjectedProbe
    from clipdebias.probes.prompted import TIE as TIE
    from clipdebias.probes.prompted import OrthCali as OrthCali
    from clipdebias.probes.prompted import OrthProj as OrthProj
    from clipdebias.probes.prompted import RoboShot as RoboShot
    from clipdebias.probes.selection import tune as tune
    from clipdebias.probes.self_taught import DebiasedZeroShot as DebiasedZeroShot
    from clipdebias.probes.sinkhorn import wasserstein as wasserstein
    from clipdebias.probes.ted import TED as TED
    from clipdebias.probes.zero_shot import ZeroShotClassifier as ZeroShotClassifier

# Imported on first use, so that the linear heads do not wait for torch.
_HOMES = {
    "AFR": "afr",
    "ATED": "ated",
    "Backdoor": "backdoor",
    "BalancedBatchSampler": "matching",
    "CMLE": "cmle",
    "CausalBalancing": "causal_balancing",
    "CnC": "cnc",
    "ContrastiveAdapter": "contrastive_adapter",
    "DFR": "dfr",
    "DebiasedProbe": "debiased",
    "DebiasedZeroShot": "self_taught",
    "GroupDRO": "group_dro",
    "JTT": "jtt",
    "LEACE": "leace",
    "LNL": "lnl",
    "LinearProbe": "linear",
    "MLPProbe": "mlp",
    "OrthCali": "prompted",
    "OrthProj": "prompted",
    "PPA": "ppa",
    "ProjectedProbe": "projected",
    "RoboShot": "prompted",
    "TED": "ted",
    "TIE": "prompted",
    "ZeroShotClassifier": "zero_shot",
    "tune": "selection",
    "wasserstein": "sinkhorn",
}
__all__ = list(_HOMES)
__getattr__ = on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
