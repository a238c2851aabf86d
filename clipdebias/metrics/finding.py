"""A small table that can draw itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Finding:
    """What an analysis returns. It prints as its `table`, and shows as HTML in Jupyter.

    Parameters
    ----------
    table : DataFrame
        The figures.
    draw : callable
        Draws them on the matplotlib Axes that it is given, or on new ones for None.

    Attributes
    ----------
    table : DataFrame
        The figures, whose columns are described by the function that made them.

    Examples
    --------
    >>> from clipdebias.metrics import prompt_class_map
    >>> finding = prompt_class_map([[1, 0], [0, 1]], ["cow", "camel"], {"grass": [1, 0]})
    >>> finding.table.loc["grass"].to_dict()
    {'camel': -0.5, 'cow': 0.5}
    """

    table: pd.DataFrame
    draw: Callable[["Axes | None"], "Axes"]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the table.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib Axes
            Those that were drawn on.
        """
        return self.draw(ax)

    def __repr__(self) -> str:
        return self.table.to_string(float_format="{:.3f}".format)

    def _repr_html_(self) -> str:
        return self.table.to_html(float_format="{:.3f}".format, border=0)
