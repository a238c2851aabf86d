"""The public encoder: it answers from the cache, and runs a model for the rest."""

import json
import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from clipdebias._utils.threads import chunks
from clipdebias.encoding.cache import Cache, Entry, Shelf, default_folder, digest
from clipdebias.encoding.checkpoint import FOLDER, Activation, find_checkpoint
from clipdebias.encoding.decoding import Viewer
from clipdebias.encoding.image_job import ImageJob, Outcomes, progress_bar
from clipdebias.encoding.regions import Mask, Part, regions_from
from clipdebias.encoding.results import PartialEmbeddings, Parts
from clipdebias.encoding.sources import Images, Picture, list_sources

if TYPE_CHECKING:
    from clipdebias.encoding.image_runner import ImageRunner
    from clipdebias.encoding.text_runner import TextRunner
    from clipdebias.encoding.towers.loading import Model

Precision = Literal["exact", "auto", "fast"]

# Part of each cache key: a kind's is raised when the same input should embed anew.
_REVISIONS = {"image": 2, "parts": 2}
_PROMPTS_PER_STEP = 2048
MOST_PROMPT_CHARACTERS = 10_000
# What `separate` tells the subject from: a cell is the subject's if it beats all of these.
_SCENERY = (
    "a background", "a landscape", "the sky", "water", "trees", "grass", "the ground", "rocks",
    "sand", "snow", "leaves", "a building", "a wall", "a room", "a road", "furniture",
)  # fmt: skip


class Encoder:
    """A frozen CLIP model. Every method returns (n, d) float32 unit rows, in the order given.

    Parameters
    ----------
    model, pretrained
        As in open_clip: an architecture with a tag or a weights file, or `"hf-hub:org/name"`
        or `"local-dir:folder"` alone.
    device
        `"auto"` takes CUDA, then MPS, then the CPU. `"all"` takes every CUDA GPU. Otherwise a
        torch device name, or a list of them.
    precision
        By cosine to open_clip in float32: `"exact"` (each image at least 0.99999), `"auto"`
        (mean at least 0.9999) or `"fast"` (mean at least 0.998, each image 0.99).
    cache
        True for the user's cache folder, False for none, or a folder.
    batch_size
        Images per batch. By default it suits the model and the device.
    activation
        `"gelu"` or `"quick_gelu"`, for a weights file of an architecture that comes with both.
    progress
        Whether work that lasts over two seconds shows a bar.
    """

    def __init__(
        self,
        model: str = "ViT-B-32",
        pretrained: str | os.PathLike[str] = "openai",
        *,
        device: str | Sequence[str] = "auto",
        precision: Precision = "auto",
        cache: bool | str | os.PathLike[str] = True,
        batch_size: int | None = None,
        activation: Activation | None = None,
        progress: bool = True,
    ) -> None:
        if precision not in get_args(Precision):
            raise ValueError(f"precision must be 'exact', 'auto' or 'fast', not {precision!r}")
        if batch_size is not None and batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_size}")
        self.model, self.pretrained = model, os.fspath(pretrained or "")
        self.device, self.precision = _checked_device(device), precision
        self.batch_size, self.progress = batch_size, progress
        self._cache = Cache(default_folder() if cache is True else cache) if cache else None
        self._checkpoint = find_checkpoint(model, self.pretrained, activation, self._cache)
        self._identity = self._checkpoint.identity() if self._cache else {}
        self._noted: set[bytes] = set()  # the cache's spaces that we have marked as in use

    @classmethod
    def from_description(cls, description: Mapping[str, Any], **options: Any) -> "Encoder":
        """The encoder that `description` came from. Options override its settings."""
        settings = {name: description[name] for name in ("model", "pretrained", "precision")}
        if "model" not in options and "pretrained" not in options:
            settings["activation"] = "quick_gelu" if description["config"]["quick_gelu"] else "gelu"
        return cls(**settings | options)

    def __repr__(self) -> str:
        return f"Encoder({self.model!r}, {self.pretrained!r}, precision={self.precision!r})"

    def __getstate__(self) -> dict[str, Any]:
        """Another process loads the model for itself."""
        loaded = ("_models", "_image_runner", "_text_runner")
        return {name: value for name, value in vars(self).items() if name not in loaded}

    @property
    def dimension(self) -> int:
        return self._checkpoint.config["embed_dim"]

    @property
    def can_separate(self) -> bool:
        """Whether the model has a plain ViT or ResNet tower, which `separate` needs."""
        return self._checkpoint.family is not None

    def description(self) -> dict[str, Any]:
        """What made the vectors, as JSON values. `weights` is a fingerprint of their content."""
        self._identity = self._identity or self._checkpoint.identity()
        # Absolute, so that a saved description works from any folder.
        model = self._checkpoint.model if self.model.startswith(FOLDER) else self.model
        weights = self._checkpoint.weights if os.path.isfile(self.pretrained) else self.pretrained
        names = {"model": model, "pretrained": weights, "precision": self.precision}
        return json.loads(json.dumps(names | self._identity))

    def images(self, images: Images) -> np.ndarray:
        """Embed a folder (in the order of `list_images`), paths or PIL images.

        An unreadable file raises `BadImageError`; the images before it stay cached.
        """
        return self._embed(_pictures(images)).embeddings

    def try_images(self, images: Images) -> PartialEmbeddings:
        """Like `images`, but go on past unreadable files and report them."""
        return self._embed(_pictures(images), skip_bad=True)

    def separate(self, images: Images, *, subject: str) -> Parts:
        """Embed each image, its subject and its background, in one pass and without masks.

        `subject` is a noun for what every class is, such as "bird".
        """
        if not self.can_separate:
            raise ValueError(f"separate needs a plain ViT or ResNet tower; {self.model} has none")
        if not isinstance(subject, str) or not subject.strip():
            raise ValueError(f"subject must be a noun such as 'bird', not {subject!r}")
        noun = re.sub(r"^(an?|the) ", "", subject.strip().lower())
        scenery = [thing for thing in _SCENERY if thing.split()[-1] not in (noun, f"{noun}s")]
        prompts = [f"a photo of {thing}" for thing in (f"a {noun}", *scenery)]
        shelf, image_shelf = self._shelf(f"parts: {prompts}"), self._shelf("image")
        size, (rows, columns) = self.dimension, self._checkpoint.grid

        def run(pictures: Sequence[Picture]) -> Outcomes:
            return self._run_images(pictures, self.texts(prompts))

        def save(entries: Sequence[Entry]) -> None:
            shelf.save(entries)
            image_shelf.save([(key, vector[:size]) for key, vector in entries])

        job = ImageJob(shelf, 3 * size + rows * columns, run, save, self.progress)
        joined, _ = job.embed(_pictures(images), skip_bad=False)
        whole, foreground, background, masks = (
            np.ascontiguousarray(part) for part in np.split(joined, size * np.arange(1, 4), axis=1)
        )
        return Parts(whole, foreground, background, masks.reshape(-1, rows, columns))

    def crops(self, images: Images) -> list[np.ndarray]:
        """What the model sees of each image, as (height, width, 3) bytes. Masks lie over these."""
        viewer = Viewer(self._checkpoint.preprocessing, oversampling=1)
        return [picture.pixels(viewer) for picture in _pictures(images)]

    def foregrounds(
        self, images: Images, *, masks: Iterable[Mask] | None = None, boxes: ArrayLike | None = None
    ) -> np.ndarray:
        """Embed each image's subject alone, with the rest painted grey.

        Give a mask for each image (a file, PIL image or array of its size, bright on the
        subject) or a box (left, top, right, bottom, in pixels of the upright image).
        """
        return self._embed_part("foreground", images, masks, boxes)

    def backgrounds(
        self, images: Images, *, masks: Iterable[Mask] | None = None, boxes: ArrayLike | None = None
    ) -> np.ndarray:
        """Embed each image with its subject painted grey. The arguments are `foregrounds`'s."""
        return self._embed_part("background", images, masks, boxes)

    def texts(self, prompts: str | Iterable[str], *, normalize: bool = True) -> np.ndarray:
        """Embed prompts. One that is longer than the model's context is cut, with a warning."""
        prompts = [prompts] if isinstance(prompts, str) else list(prompts)
        for row, prompt in enumerate(prompts):
            if not isinstance(prompt, str):
                raise TypeError(f"prompts[{row}] is a {type(prompt).__name__}, not a string")
            if len(prompt) > MOST_PROMPT_CHARACTERS:
                raise ValueError(
                    f"prompts[{row}] has {len(prompt):,} characters, more than the limit of "
                    f"{MOST_PROMPT_CHARACTERS:,}"
                )
        vectors = np.empty((len(prompts), self.dimension), np.float32)
        keys = (digest(prompt.encode(errors="surrogatepass")) for prompt in prompts)
        shelf = self._shelf("text" if normalize else "raw text")
        wanted = shelf.fill(vectors, keys)

        cut: list[int] = []
        shown = self.progress and len(wanted) > _PROMPTS_PER_STEP
        with progress_bar(len(wanted), "Encoding", "prompt", shown) as bar:
            for step in chunks(list(wanted.items()), _PROMPTS_PER_STEP):
                encoded = self._text_runner.run([prompts[rows[0]] for _, rows in step], normalize)
                whole = []
                for (key, rows), vector in zip(step, encoded, strict=True):
                    vectors[rows] = vector
                    if self._text_runner.cuts(prompts[rows[0]]):
                        cut += rows  # and left out of the cache, so that every run warns
                    else:
                        whole.append((key, vector))
                shelf.save(whole)
                bar.update(len(step))
        if cut:
            warnings.warn(
                f"{len(cut)} prompt(s) were cut at the model's limit of "
                f"{self._text_runner.context_length} tokens; the first is row {cut[0]}: "
                f"{prompts[cut[0]][:60]!r}...",
                stacklevel=2,
            )
        return vectors

    def named_texts(self, prompts: Mapping[Any, str] | Iterable[str]) -> dict[Any, np.ndarray]:
        """`{name: vector}` from `{name: prompt}`, or from prompts that are their own names."""
        named = prompts if isinstance(prompts, Mapping) else {text: text for text in prompts}
        return dict(zip(named, self.texts(named.values()), strict=True))

    def _embed_part(
        self, part: Part, images: Images, masks: Iterable[Mask] | None, boxes: ArrayLike | None
    ) -> np.ndarray:
        pictures = _pictures(images)
        regions = regions_from(part, masks, boxes, len(pictures))
        for picture, region in zip(pictures, regions, strict=True):
            picture.region = region
        return self._embed(pictures).embeddings

    def _embed(self, pictures: list[Picture], skip_bad: bool = False) -> PartialEmbeddings:
        shelf = self._shelf("image")
        job = ImageJob(shelf, self.dimension, self._run_images, shelf.save, self.progress)
        return PartialEmbeddings(*job.embed(pictures, skip_bad))

    def _run_images(
        self, pictures: Sequence[Picture], prompts: np.ndarray | None = None
    ) -> Outcomes:
        return self._image_runner.run(pictures, prompts)

    def _shelf(self, kind: str) -> Shelf:
        title = kind.partition(":")[0]
        settings = [_REVISIONS.get(title, 1), kind, self.precision, self._identity]
        space = digest(json.dumps(settings, sort_keys=True).encode())
        if self._cache and space not in self._noted:
            self._noted.add(space)
            name = f"{self.model} ({self.pretrained}), {self.precision}"
            self._cache.note_use(space, name, title)
        return Shelf(self._cache, space)

    # torch takes seconds to import, so it waits until the cache has missed.

    @cached_property
    def _models(self) -> "list[Model]":
        from clipdebias.encoding.hardware import choose_devices
        from clipdebias.encoding.towers.loading import Model

        return [Model(self._checkpoint, device) for device in choose_devices(self.device)]

    @cached_property
    def _image_runner(self) -> "ImageRunner":
        from clipdebias.encoding.image_runner import ImageRunner

        return ImageRunner(
            self._models, self.precision, self.batch_size, self._shelf("calibration")
        )

    @cached_property
    def _text_runner(self) -> "TextRunner":
        from clipdebias.encoding.text_runner import TextRunner

        return TextRunner(self._models[0])


def _pictures(images: Images) -> list[Picture]:
    return [Picture(row, source) for row, source in enumerate(list_sources(images))]


def _checked_device(device: str | Sequence[str]) -> str | list[str]:
    if device in ("auto", "all"):
        return str(device)
    names = [str(name) for name in device] if isinstance(device, list | tuple) else [str(device)]
    if not names or not all(re.fullmatch(r"(cpu|cuda|mps)(:\d+)?", name) for name in names):
        raise ValueError(
            f"device must be 'auto', 'all', 'cpu', 'mps', 'cuda' or 'cuda:N', not {device!r}"
        )
    return names
