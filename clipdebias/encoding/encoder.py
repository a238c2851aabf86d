"""The public encoder: it answers from the cache, and runs a model for the rest."""

import copy
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, TypedDict, Unpack, cast, get_args

import numpy as np
from numpy.typing import ArrayLike

from clipdebias.encoding import revisions
from clipdebias.encoding.cache import Cache, Entry, Shelf, default_folder, digest
from clipdebias.encoding.checkpoint import FOLDER, Activation, find_checkpoint
from clipdebias.encoding.close_up import CloseUp
from clipdebias.encoding.decoding import Viewer
from clipdebias.encoding.geometry import Preprocessing
from clipdebias.encoding.image_job import ImageJob, Outcomes
from clipdebias.encoding.measuring import Measurements, pixel_statistics
from clipdebias.encoding.provenance import Description, Framing, Precision
from clipdebias.encoding.regions import Mask, Part, regions_from
from clipdebias.encoding.results import PartialEmbeddings, Parts
from clipdebias.encoding.runners import Runners
from clipdebias.encoding.sources import Images, Picture, list_pictures
from clipdebias.encoding.text_job import TextJob, list_prompts

if TYPE_CHECKING:
    from clipdebias.encoding.towers.traceable import Traceable


# What `separate` tells the subject from: a cell is the subject's if it beats all of these.
_SCENERY = (
    "a background", "a landscape", "the sky", "water", "trees", "grass", "the ground", "rocks",
    "sand", "snow", "leaves", "a building", "a wall", "a room", "a road", "furniture",
)  # fmt: skip


class Settings(TypedDict, total=False):
    """`Encoder`'s arguments, for the functions that pass them on."""

    model: str
    pretrained: str | os.PathLike[str]
    device: str | Sequence[str]
    precision: Precision
    framing: Framing
    cache: bool | str | os.PathLike[str]
    batch_size: int | None
    activation: Activation | None
    progress: bool


class Encoder:
    """A frozen CLIP model that turns images and prompts into vectors, and caches them.

    Embeddings are (n, d) float32 unit rows, in the order given. The model is loaded when the
    cache first misses. Threads may share one encoder.

    Parameters
    ----------
    model : str, default "ViT-B-32"
        An architecture of open_clip, `"hf-hub:org/name"` or `"local-dir:folder"`.
    pretrained : str or path, default "openai"
        The architecture's tag or a weights file. Leave it out for a hub name or a folder.
    device : str or list of str, default "auto"
        `"auto"` takes CUDA, then MPS, then the CPU. `"all"` takes every CUDA GPU. Otherwise a
        torch device name, or a list of them.
    precision : {"auto", "exact", "fast"}, default "auto"
        By cosine to open_clip in float32: `"exact"` (each image at least 0.99999), `"auto"`
        (mean at least 0.9999) or `"fast"` (mean at least 0.998, each image 0.99).
    framing : {"crop", "whole"}, default "crop"
        `"crop"` is the model's own preprocessing, which for CLIP keeps a picture's central
        square. `"whole"` pads the picture with grey where that would cut some of it off.
    cache : bool, str or path, default True
        True for the user's cache folder, False for none, or a folder.
    batch_size : int, optional
        Images per batch. By default it suits the model and the device.
    activation : {"gelu", "quick_gelu"}, optional
        For a weights file of an architecture that comes with both.
    progress : bool, default True
        Whether work that lasts over two seconds shows a bar.

    Attributes
    ----------
    dimension : int
        The length d of an embedding.
    can_separate : bool
        Whether the model has a plain ViT, ResNet or SigLIP tower, which `separate` needs.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_images
    >>> from clipdebias import Encoder
    >>> clip = Encoder("ViT-B-32", "openai")
    >>> X = clip.images(load_sample_images().filenames)
    >>> T = clip.texts(["a photo of a temple", "a photo of a flower"])
    >>> (X @ T.T).argmax(axis=1).tolist()
    [0, 1]
    """

    def __init__(
        self,
        model: str = "ViT-B-32",
        pretrained: str | os.PathLike[str] = "openai",
        *,
        device: str | Sequence[str] = "auto",
        precision: Precision = "auto",
        framing: Framing = "crop",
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
        self.framing = _checked_framing(framing)
        self.batch_size, self.progress = batch_size, progress
        self._cache = Cache(default_folder() if cache is True else cache) if cache else None
        self._checkpoint = find_checkpoint(model, self.pretrained, activation, self._cache)
        self._identity = self._checkpoint.identity() if self._cache else {}
        self._noted: set[bytes] = set()  # the cache's spaces that we have marked as in use
        self._runners = Runners(self._checkpoint, self.device, precision)

    @classmethod
    def from_description(cls, description: Description, **options: Unpack[Settings]) -> "Encoder":
        """Make the encoder that a description came from.

        Parameters
        ----------
        description : dict
            From `description`, a stored file of embeddings or a classifier.
        **options
            Arguments of `Encoder`, which override the description's.

        Returns
        -------
        Encoder

        Examples
        --------
        >>> from clipdebias import Encoder
        >>> Encoder.from_description(Encoder().description(), precision="fast")
        Encoder('ViT-B-32', 'openai', precision='fast')
        """
        settings = Settings(
            model=description["model"],
            pretrained=description["pretrained"],
            precision=description["precision"],
            framing=description.get("framing", "crop"),
        )
        if "model" not in options and "pretrained" not in options:
            settings["activation"] = "quick_gelu" if description["config"]["quick_gelu"] else "gelu"
        return cls(**settings | options)

    def __repr__(self) -> str:
        framing = "" if self.framing == "crop" else f", framing={self.framing!r}"
        return (
            f"Encoder({self.model!r}, {self.pretrained!r}, precision={self.precision!r}{framing})"
        )

    @property
    def dimension(self) -> int:
        """The length d of an embedding."""
        return self._checkpoint.config["embed_dim"]

    @property
    def can_separate(self) -> bool:
        """Whether the model has a plain ViT, ResNet or SigLIP tower, which `separate` needs."""
        return bool(self._checkpoint.family or self._checkpoint.siglip_patch)

    def description(self) -> Description:
        """Say what makes the vectors, so that it can be stored beside them.

        Returns
        -------
        dict
            JSON values: `model`, `pretrained`, `precision`, `weights` (a fingerprint of their
            content), `config`, `preprocessing`, and `framing` if it is `"whole"`.

        Examples
        --------
        >>> from clipdebias import Encoder
        >>> Encoder().description()["preprocessing"]["width"]
        224
        """
        self._identity = self._identity or self._checkpoint.identity()
        # Absolute, so that a saved description works from any folder.
        model = self._checkpoint.model if self.model.startswith(FOLDER) else self.model
        weights = self._checkpoint.weights if os.path.isfile(self.pretrained) else self.pretrained
        names = {"model": model, "pretrained": weights, "precision": self.precision}
        if self.framing != "crop":
            names["framing"] = self.framing
        return json.loads(json.dumps(names | self._framed_identity))

    def with_framing(self, framing: Framing) -> "Encoder":
        """Make an encoder that frames pictures another way, and shares this one's model.

        Parameters
        ----------
        framing : {"crop", "whole"}
            As in `Encoder`.

        Returns
        -------
        Encoder
            A new one. This one is unchanged, and nothing is loaded twice.

        Examples
        --------
        >>> from PIL import Image
        >>> from clipdebias import Encoder
        >>> banner = Image.new("RGB", (300, 100), "red")
        >>> view = Encoder().with_framing("whole").crops(banner)[0]
        >>> view[0, 0].tolist(), view[112, 0].tolist()
        ([128, 128, 128], [255, 0, 0])
        """
        twin = copy.copy(self)
        twin.framing = _checked_framing(framing)
        return twin

    def images(self, images: Images) -> np.ndarray:
        """Embed images, each as a person sees it: upright, in sRGB and opaque.

        Parameters
        ----------
        images : folder, path, PIL image, or a list of paths and PIL images
            A folder's images come in the order of `list_images`.

        Returns
        -------
        ndarray of shape (n, d)

        Raises
        ------
        BadImageError
            At the first file that cannot be read. The images before it stay cached.

        Examples
        --------
        >>> from sklearn.datasets import load_sample_images
        >>> from clipdebias import Encoder
        >>> Encoder().images(load_sample_images().filenames).shape
        (2, 512)
        """
        return self._embed(list_pictures(images)).embeddings

    def try_images(self, images: Images) -> PartialEmbeddings:
        """Embed the images that can be read, and report the others.

        Parameters
        ----------
        images : folder, path, PIL image, or a list of paths and PIL images

        Returns
        -------
        PartialEmbeddings
            `embeddings` has a row for every image, `found` marks those that were read, and
            `missing` gives the reason for each of the others.

        Examples
        --------
        >>> from sklearn.datasets import load_sample_images
        >>> from clipdebias import Encoder
        >>> Encoder().try_images([*load_sample_images().filenames, "absent.jpg"]).missing
        {2: 'cannot read absent.jpg (row 2): No such file or directory'}
        """
        return self._embed(list_pictures(images), skip_bad=True)

    def separate(self, images: Images, *, subject: str) -> Parts:
        """Embed each image, its subject and its background, in one pass and without masks.

        Parameters
        ----------
        images : folder, path, PIL image, or a list of paths and PIL images
        subject : str
            A noun for what every class is, such as "bird".

        Returns
        -------
        Parts
            The embeddings `whole`, `foreground` and `background`, and the subjects' `masks`.

        Examples
        --------
        >>> from sklearn.datasets import load_sample_images
        >>> from clipdebias import Encoder
        >>> parts = Encoder().separate(load_sample_images().filenames, subject="flower")
        >>> mask = parts.masks[1]  # of a flower in the middle of its photo
        >>> bool(mask[3, 3] > 0.5 > mask[0, 0])
        True
        """
        prompts = self._separating_prompts(subject)
        kind = f"parts: {prompts}"
        shelf, image_shelf = self._shelf(kind), self._shelf("image")
        size, (rows, columns) = self.dimension, self._checkpoint.grid

        def run(pictures: Sequence[Picture]) -> Outcomes:
            return self._run_images(pictures, self.texts(prompts))

        def save(entries: Sequence[Entry]) -> None:
            shelf.save(entries)
            image_shelf.add([(key, vector[:size]) for key, vector in entries])

        width = 3 * size + rows * columns
        job = ImageJob(shelf, width, run, save, self.progress, self._former_shelf(kind))
        joined, _ = job.embed(list_pictures(images), skip_bad=False)
        whole, foreground, background, masks = (
            np.ascontiguousarray(part) for part in np.split(joined, size * np.arange(1, 4), axis=1)
        )
        return Parts(whole, foreground, background, masks.reshape(-1, rows, columns))

    def close_ups(self, images: Images, *, subject: str) -> np.ndarray:
        """Embed each image's subject at a second look: cropped to it, with the background faded.

        Fit a head on these and the whole images side by side. It takes two passes of the model.

        Parameters
        ----------
        images, subject
            As in `separate`.

        Returns
        -------
        ndarray of shape (n, d)

        Examples
        --------
        >>> from sklearn.datasets import load_sample_images
        >>> from clipdebias import Encoder
        >>> Encoder().close_ups(load_sample_images().filenames, subject="flower").shape
        (2, 512)
        """
        pictures = list_pictures(images)
        closer = [
            Picture(picture.row, picture.source, CloseUp(mask, self._preprocessing))
            for picture, mask in zip(
                pictures, self.separate(pictures, subject=subject).masks, strict=True
            )
        ]
        return self.separate(closer, subject=subject).foreground

    def crops(self, images: Images) -> list[np.ndarray]:
        """Show what the model sees of each image. The masks of `separate` lie over these.

        Parameters
        ----------
        images : folder, path, PIL image, or a list of paths and PIL images

        Returns
        -------
        list of ndarray of shape (height, width, 3)
            RGB bytes.

        Examples
        --------
        >>> from PIL import Image
        >>> from clipdebias import Encoder
        >>> Encoder().crops(Image.new("RGB", (640, 480)))[0].shape
        (224, 224, 3)
        """
        viewer = Viewer(self._preprocessing, oversampling=1)
        return [picture.pixels(viewer) for picture in list_pictures(images)]

    def pixel_statistics(self, images: Images) -> Measurements:
        """Measure what CLIP sees poorly, such as blur and colour casts. The figures are cached.

        Parameters
        ----------
        images : folder, paths or PIL images

        Returns
        -------
        Measurements
            `statistics` has a column for each of `encoding.measuring.STATISTICS`, `thumbnails`
            are 16 pixels square, and `missing` is as from `try_images`.

        Examples
        --------
        >>> from PIL import Image
        >>> from clipdebias import Encoder
        >>> plain = [Image.new("RGB", (64, 48), shade) for shade in ("black", "white")]
        >>> brightness = Encoder().pixel_statistics(plain).statistics[:, 0]
        >>> bool(brightness[0] < brightness[1])
        True
        """
        return pixel_statistics(images, self._shelf("measurements"), self.progress)

    def foregrounds(
        self, images: Images, *, masks: Iterable[Mask] | None = None, boxes: ArrayLike | None = None
    ) -> np.ndarray:
        """Embed each image's subject alone, with the rest painted grey.

        Parameters
        ----------
        images : folder, path, PIL image, or a list of paths and PIL images
        masks : list of paths, PIL images or arrays, optional
            One for each image, of its size, and bright on the subject.
        boxes : array-like of shape (n, 4), optional
            In place of `masks`: left, top, right and bottom, in pixels of the upright image.

        Returns
        -------
        ndarray of shape (n, d)

        Examples
        --------
        >>> from sklearn.datasets import load_sample_images
        >>> from clipdebias import Encoder
        >>> flower = load_sample_images().filenames[1]
        >>> Encoder().foregrounds(flower, boxes=[[160, 80, 460, 380]]).shape
        (1, 512)
        """
        return self._embed_part("foreground", images, masks, boxes)

    def backgrounds(
        self, images: Images, *, masks: Iterable[Mask] | None = None, boxes: ArrayLike | None = None
    ) -> np.ndarray:
        """Embed each image with its subject painted grey.

        Parameters
        ----------
        images, masks, boxes
            As in `foregrounds`.

        Returns
        -------
        ndarray of shape (n, d)

        Examples
        --------
        >>> from sklearn.datasets import load_sample_images
        >>> from clipdebias import Encoder
        >>> flower = load_sample_images().filenames[1]
        >>> Encoder().backgrounds(flower, boxes=[[160, 80, 460, 380]]).shape
        (1, 512)
        """
        return self._embed_part("background", images, masks, boxes)

    def texts(self, prompts: str | Iterable[str], *, normalize: bool = True) -> np.ndarray:
        """Embed prompts, always in float32.

        Parameters
        ----------
        prompts : str or list of str
            One that is longer than the model's context is cut, with a warning.
        normalize : bool, default True
            False keeps the vectors' lengths.

        Returns
        -------
        ndarray of shape (n, d)

        Examples
        --------
        >>> from clipdebias import Encoder
        >>> Encoder().texts(["a photo of a temple", "a photo of a flower"]).shape
        (2, 512)
        """
        shelf = self._shelf("text" if normalize else "raw text")
        job = TextJob(shelf, self.dimension, self._runners, self.progress)
        return job.embed(list_prompts(prompts), normalize)

    def named_texts[Name](
        self, prompts: Mapping[Name, str] | Iterable[Name]
    ) -> dict[Name, np.ndarray]:
        """Embed prompts, and keep their names.

        Parameters
        ----------
        prompts : dict or list of str
            `{name: prompt}`, or prompts that are their own names.

        Returns
        -------
        dict
            `{name: vector}`, in the order given.

        Examples
        --------
        >>> from clipdebias import Encoder
        >>> Encoder().named_texts({"plant": "a photo of a flower"})["plant"].shape
        (512,)
        """
        named = prompts if isinstance(prompts, Mapping) else {text: text for text in prompts}
        return dict(zip(named, self.texts(cast(Iterable[str], named.values())), strict=True))

    @property
    def _preprocessing(self) -> Preprocessing:
        own = self._checkpoint.preprocessing
        return own if self.framing == "crop" else own.uncropped()

    @property
    def _framed_identity(self) -> dict[str, object]:
        return self._identity | {"preprocessing": asdict(self._preprocessing)}

    def _separating_prompts(self, subject: str) -> list[str]:
        if not self.can_separate:
            raise ValueError(
                f"separate needs a plain ViT, ResNet or SigLIP tower; {self.model} has none"
            )
        if not isinstance(subject, str) or not subject.strip():
            raise ValueError(f"subject must be a noun such as 'bird', not {subject!r}")
        noun = re.sub(r"^(an?|the) ", "", subject.strip().lower())
        scenery = [thing for thing in _SCENERY if thing.split()[-1] not in (noun, f"{noun}s")]
        return [f"a photo of {thing}" for thing in (f"a {noun}", *scenery)]

    def _traceable(self, subject: str | None) -> "Traceable":
        """The image tower as a plain torch module, which with a subject does `separate`."""
        from clipdebias.encoding.towers.traceable import Traceable

        prompts = None if subject is None else self.texts(self._separating_prompts(subject))
        return Traceable(self._checkpoint, prompts)

    def _embed_part(
        self, part: Part, images: Images, masks: Iterable[Mask] | None, boxes: ArrayLike | None
    ) -> np.ndarray:
        pictures = list_pictures(images)
        regions = regions_from(part, masks, boxes, len(pictures))
        for picture, region in zip(pictures, regions, strict=True):
            picture.region = region
        return self._embed(pictures).embeddings

    def _embed(self, pictures: list[Picture], skip_bad: bool = False) -> PartialEmbeddings:
        shelf, former = self._shelf("image"), self._former_shelf("image")
        job = ImageJob(shelf, self.dimension, self._run_images, shelf.save, self.progress, former)
        return PartialEmbeddings(*job.embed(pictures, skip_bad))

    def _run_images(
        self, pictures: Sequence[Picture], prompts: np.ndarray | None = None
    ) -> Outcomes:
        runner = self._runners.image(self._shelf("calibration"))
        return runner.run(pictures, self._preprocessing, self.batch_size, prompts)

    def _shelf(self, kind: str) -> Shelf:
        """Where a kind of vector is cached. Any settings of its own follow a colon."""
        title = kind.partition(":")[0]
        space = self._space(kind, revisions.revision(title, self._checkpoint))
        if self._cache and space not in self._noted:
            self._noted.add(space)
            name = f"{self.model} ({self.pretrained}), {self.precision}"
            self._cache.note_use(space, name, title)
        return Shelf(self._cache, space)

    def _former_shelf(self, kind: str) -> Shelf | None:
        if self._cache and revisions.inherits(self._checkpoint, self.precision):
            return Shelf(self._cache, self._space(kind, 1))
        return None

    def _space(self, kind: str, revision: int) -> bytes:
        is_framed = kind.partition(":")[0] in revisions.PICTURE_KINDS
        identity = self._framed_identity if is_framed else self._identity
        return digest(
            json.dumps([revision, kind, self.precision, identity], sort_keys=True).encode()
        )


def _checked_framing(framing: Framing) -> Framing:
    if framing not in get_args(Framing):
        raise ValueError(f"framing must be 'crop' or 'whole', not {framing!r}")
    return framing


def _checked_device(device: str | Sequence[str]) -> str | list[str]:
    if device in ("auto", "all"):
        return str(device)
    names = [str(name) for name in device] if isinstance(device, list | tuple) else [str(device)]
    if not names or not all(re.fullmatch(r"(cpu|cuda|mps)(:\d+)?", name) for name in names):
        raise ValueError(
            f"device must be 'auto', 'all', 'cpu', 'mps', 'cuda' or 'cuda:N', not {device!r}"
        )
    return names
