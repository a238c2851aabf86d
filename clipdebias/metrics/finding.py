"""A small table that can draw itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Finding:
    """What an analysis returns. It prints as its `table`, and shows as HTML in Jupyter."""

    table: pd.DataFrame
    _draw: Callable[["Axes | None"], "Axes"]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        return self._draw(ax)

    def __repr__(self) -> str:
        return self.table.to_string(float_format="{:.3f}".format)

    def _repr_html_(self) -> str:
        return self.table.to_html(float_format="{:.3f}".format, border=0)
