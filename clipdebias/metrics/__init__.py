"""Measuring how a classifier or a search treats each group, and what a prompt stands for."""

from typing import TYPE_CHECKING

from clipdebias.lazy import on_first_use

if TYPE_CHECKING:
    from clipdebias.metrics.certainty import attribute_sufficiency as attribute_sufficiency
    from clipdebias.metrics.certainty import question_part as question_part
    from clipdebias.metrics.certainty import spurious_part as spurious_part
    from clipdebias.metrics.certainty import sufficiency as sufficiency
    from clipdebias.metrics.contamination import class_signal_removed as class_signal_removed
    from clipdebias.metrics.contamination import compare_directions as compare_directions
    from clipdebias.metrics.contamination import prediction_changes as prediction_changes
    from clipdebias.metrics.contamination import prompt_class_map as prompt_class_map
    from clipdebias.metrics.contamination import prompt_gap as prompt_gap
    from clipdebias.metrics.finding import Finding as Finding
    from clipdebias.metrics.groups import GroupReport as GroupReport
    from clipdebias.metrics.groups import group_report as group_report
    from clipdebias.metrics.groups import group_shares as group_shares
    from clipdebias.metrics.skew import max_skew as max_skew
    from clipdebias.metrics.skew import ndkl as ndkl

# Imported on first use, so that `group_report` does not wait for SciPy.
_HOMES = {
    "Finding": "finding",
    "GroupReport": "groups",
    "attribute_sufficiency": "certainty",
    "class_signal_removed": "contamination",
    "compare_directions": "contamination",
    "group_report": "groups",
    "group_shares": "groups",
    "max_skew": "skew",
    "ndkl": "skew",
    "prediction_changes": "contamination",
    "prompt_class_map": "contamination",
    "prompt_gap": "contamination",
    "question_part": "certainty",
    "spurious_part": "certainty",
    "sufficiency": "certainty",
}
__all__ = list(_HOMES)
__getattr__ = on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
