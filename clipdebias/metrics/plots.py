"""The plots that results draw of themselves. Labels are never read as mathtext."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RED, BLUE, GREY = "#c8452f", "#6f9bc4", "#b4b4b4"


def new_axes(rows: int) -> "Axes":
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(7, min(1.3 + 0.4 * rows, 40)), layout="constrained")[1]


def bars(values: pd.Series, ax: "Axes | None", label: str, **style: Any) -> "Axes":
    """A horizontal bar for each entry, from the top down."""
    ax = ax or new_axes(len(values))
    style.setdefault("color", BLUE)
    ax.barh(range(len(values)), values, **style)
    ax.set_yticks(range(len(values)), _names(values.index), parse_math=False)
    ax.set(ylim=(len(values) - 0.5, -0.5), xlabel=label)
    ax.axvline(0, color="black", linewidth=0.8)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def paired_bars(frame: pd.DataFrame, ax: "Axes | None", label: str) -> "Axes":
    """Two bars for each row: the first column in grey, the second in blue."""
    ax = ax or new_axes(len(frame) + 1)
    first, second = frame.columns
    bars(frame[first], ax, label, color=GREY, height=-0.4, align="edge")
    bars(frame[second], ax, label, height=0.4, align="edge")
    ax.legend(ax.containers, frame.columns, ncols=2, loc="lower left", bbox_to_anchor=(0, 1))
    return ax


def heat_map(frame: pd.DataFrame, ax: "Axes | None", title: str) -> "Axes":
    """Red above zero and blue below, with the values written in if there is room."""
    ax = ax or new_axes(len(frame) + 1)
    reach = float(np.abs(frame.to_numpy()).max()) or 1.0
    image = ax.imshow(frame, cmap="RdBu_r", vmin=-2 * reach, vmax=2 * reach, aspect="auto")
    slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if frame.shape[1] > 4 else {}
    ax.set_xticks(range(frame.shape[1]), _names(frame.columns), parse_math=False, **slant)
    ax.set_yticks(range(len(frame)), _names(frame.index), parse_math=False)
    if frame.shape[1] <= 10:
        for (row, column), value in np.ndenumerate(frame):
            ax.text(column, row, f"{value:+.3f}", ha="center", va="center")
    else:
        ax.figure.colorbar(image, ax=ax)
    ax.set_title(title, loc="left")
    return ax


def _names(labels: Sequence) -> list[str]:
    return [" / ".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in labels]
