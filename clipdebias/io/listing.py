"""An input's pictures and columns, before any column is taken for the label or the split."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from clipdebias.encoding.sources import Source
from clipdebias.io.folders import Tree, read_tree
from clipdebias.io.stored import StoredEmbeddings
from clipdebias.io.tables import Table


@dataclass(eq=False)
class Listing:
    """An entry for each row of the input, with its cells as they were written."""

    layout: str  # such as "a folder"
    paths: list[str]
    images: Sequence[Source] | None
    table: Table  # without the column of paths
    root: str | None = None  # the folder that was given
    is_table: bool = False  # whether the user finds a row by its line, and not by its path
    stored: StoredEmbeddings | None = None
    packs: dict[str, int] = field(default_factory=dict)  # tar or Parquet files, with their lengths
    unlisted: Sequence[int] = ()  # pictures of a folder that its tables do not mention
    boxes: str | None = None  # a column or file that holds boxes
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def tree(self) -> Tree:
        """What the folders in the paths say."""
        return read_tree(self.paths, self.root)

    def fault(self, row: int, problem: str) -> ValueError:
        """An error that names the row."""
        is_numbered = self.is_table or self.paths[row] == str(row)
        return ValueError(f"{self.table.place(row) if is_numbered else self.paths[row]}: {problem}")
