"""Choosing the few examples that best show a task, to a language model or to CLIP."""

from clipdebias.demonstrations.concepts import LatentConcepts
from clipdebias.demonstrations.exemplars import exemplar_scores, select_exemplars
from clipdebias.demonstrations.language_model import LanguageModel

__all__ = ["LanguageModel", "LatentConcepts", "exemplar_scores", "select_exemplars"]
