"""Removing directions from embeddings, and where those directions come from."""

from clipdebias.projection.backgrounds import (
    matched_backgrounds,
    nearest_backgrounds,
    random_backgrounds,
)
from clipdebias.projection.subspace import PoolRows, project_out

__all__ = [
    "PoolRows",
    "matched_backgrounds",
    "nearest_backgrounds",
    "project_out",
    "random_backgrounds",
]
