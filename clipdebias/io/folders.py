"""The classes and splits that pictures' folders show."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from clipdebias.io.cells import spelling_key
from clipdebias.io.names import is_filler, split_in

Folder = tuple[str, ...]

_FEW_STRAYS = 0.1  # the share of pictures that may lie beside split folders with no subfolders
_PACK = re.compile(
    r"(.*?)(?:(?:^|[-_. ])\d+(?:-of-\d+.*)?|(?<!\d)\d{1,5})?\.(?:tar|tar\.gz|tgz|parquet|pq)", re.I
)


@dataclass(frozen=True)
class Tree:
    """What its folders say of each picture. A list is None if they say it of none."""

    split: list[str] | None  # "" for a picture that lies beside the split folders
    folder: list[str] | None  # its class, where there are several
    subfolder: list[str] | None
    only_class: list[str] | None  # the one folder that all share, if its name could be a class
    loose: int | None  # the first picture that lies beside class folders

    @cached_property
    def has_classes(self) -> bool:
        """Whether the folders are more than parts of a pile, such as images_1 and images_2."""
        return not all(is_filler(name) or split_in(name) for name in set(self.folder or ()) if name)

    @cached_property
    def is_crossed(self) -> bool:
        """Whether the classes share their subfolders, which may then be the true classes."""
        if not self.folder or not self.subfolder:
            return False
        pairs = {pair for pair in zip(self.folder, self.subfolder, strict=True) if pair[1]}
        counts = Counter(name for _, name in pairs)
        return len(counts) > 1 and 2 * sum(count > 1 for count in counts.values()) > len(counts)


def read_tree(paths: Sequence[str], root: str | None) -> Tree:
    """Read the folders below `root`, or below the last one that all the paths share."""
    parents = [_slashed(path).rpartition("/")[0] for path in paths]
    sizes = Counter(parents)
    whole = {parent: tuple(filter(None, parent.split("/"))) for parent in sizes}
    above = len([*filter(None, _slashed(root).split("/"))]) if root else _shared(whole.values())
    folders = {parent: _unpacked(parts[above:]) for parent, parts in whole.items()}
    counts: Counter[Folder] = Counter()
    for parent, folder in folders.items():
        counts[folder] += sizes[parent]

    level = _split_level(counts)
    owners = {folder: () if level is None else folder[: level + 1] for folder in counts}
    splits = {} if level is None else _splits(counts, level)
    chains = {folder: folder for folder in counts} if level is None else _around(splits, level)
    shared = _shared(chain for chain in chains.values() if chain)
    only = {
        folder: chain[shared - 1] if chain and shared else "" for folder, chain in chains.items()
    }
    chains = {folder: chain[shared:] for folder, chain in chains.items()}
    if all(len(c) > 1 and c[0] == c[1][0] for c in chains.values() if c):  # a/abbey, b/beach
        chains = {folder: chain[1:] for folder, chain in chains.items()}

    def by_row(names: Mapping[Folder, str]) -> list[str] | None:
        by_parent = {parent: _printable(names.get(f, "")) for parent, f in folders.items()}
        return [by_parent[parent] for parent in parents] if any(by_parent.values()) else None

    # Not the name of a tar file, as in shard-000.tar.
    plausible = {n for n in set(only.values()) & set().union(*whole.values()) if not is_filler(n)}
    labelled = {owners[folder] for folder, chain in chains.items() if chain}
    loose = {folder for folder, chain in chains.items() if not chain and owners[folder] in labelled}
    return Tree(
        split=by_row(splits),
        folder=by_row({folder: chain[0] for folder, chain in chains.items() if chain}),
        subfolder=by_row({folder: chain[1] for folder, chain in chains.items() if chain[1:]}),
        only_class=by_row({folder: name for folder, name in only.items() if name in plausible}),
        loose=next(r for r, p in enumerate(parents) if folders[p] in loose) if loose else None,
    )


def side_by_side(paths: Iterable[str]) -> set[str]:
    """The spellings, such as A and a, that two folders in one folder have, which no slip makes."""
    spellings = defaultdict(set)
    for parent in {_slashed(path).rpartition("/")[0] for path in paths}:
        parts = tuple(parent.split("/"))
        for depth, name in enumerate(parts):
            spellings[parts[:depth], spelling_key(name)].add(name.strip())
    return {key for (_, key), names in spellings.items() if len(names) > 1}


def _split_level(counts: Mapping[Folder, int]) -> int | None:
    """The depth of the split folders. One class may well be called "train" or "test tube"."""
    alone = None
    for depth in range(max(map(len, counts))):
        inside = {f: found for f in counts if f[depth:] and (found := split_in(f[depth]))}
        kinds = set(inside.values())
        training = {rest for split, rest in kinds if split == "train"}
        held_out = {rest for split, rest in kinds if split != "train"}
        if len(inside) == len(counts):
            if training & held_out or (training and held_out and "" in training | held_out):
                return depth
            if alone is None and training | held_out == {""} and depth <= _shared(counts):
                alone = depth
        elif training & held_out:
            share = sum(counts[folder] for folder in inside) / sum(counts.values())
            classes = {f[depth + 1 :] for f in inside if inside[f][0] == "train"}
            is_top = _shared(inside) == depth and (depth == 0 or share >= 0.5)
            if share >= 1 - _FEW_STRAYS or (len(classes) > 1 and is_top):
                return depth
    return alone


def _splits(folders: Iterable[Folder], level: int) -> dict[Folder, str]:
    return {f: found[0] for f in folders if f[level:] and (found := split_in(f[level]))}


def _around(splits: Mapping[Folder, str], level: int) -> dict[Folder, Folder]:
    """Each folder's path without its split, and without the wrappers just inside that."""
    children, members = defaultdict(set), defaultdict(list)
    for folder in splits:
        members[folder[: level + 1]].append(folder)
        for depth in range(level + 1, len(folder)):
            children[folder[:depth]].add(folder[depth])
    classes = {name for names in children.values() if len(names) > 1 for name in names}
    chains: dict[Folder, Folder] = {}
    for folders in members.values():
        start, shared = level + 1, _shared(folders)
        for name in folders[0][start:shared]:
            if name in classes or not (split_in(name) or is_filler(name)):
                break
            start += 1
        chains |= {folder: folder[:level] + folder[start:] for folder in folders}

    rests = {folder: (split_in(folder[level]) or ("", ""))[1] for folder in splits}
    is_flat = all(len(chain) == level for chain in chains.values())
    if is_flat and len({rests[folder] for folder in splits if splits[folder] == "train"}) > 1:
        return {f: (*chain, rests[f]) for f, chain in chains.items()}  # train_cat, train_dog
    return chains


def _shared(folders: Iterable[Folder]) -> int:
    """How many names all of them start with."""
    levels = zip(*folders, strict=False)
    return sum(1 for _ in takewhile(lambda names: len(set(names)) == 1, levels))


def _unpacked(folder: Folder) -> Folder:
    """A tar or Parquet file counts as a folder, without its number: train-003.tar is train."""
    names = (found[1] if (found := _PACK.fullmatch(name)) else name for name in folder)
    return tuple(name for name in names if name not in ("", "."))


def _slashed(path: str) -> str:
    return path.replace(os.sep, "/")


def _printable(name: str) -> str:
    return name.strip().encode(errors="backslashreplace").decode()
