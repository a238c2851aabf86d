"""Which weights, architecture and preprocessing a model name stands for."""

import json
import os
import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Literal, cast

from clipdebias._utils.hub import bound_hub_timeout
from clipdebias.encoding.cache import Cache, digest_file
from clipdebias.encoding.configs import ModelConfig, PreprocessConfig
from clipdebias.encoding.geometry import Preprocessing

Activation = Literal["gelu", "quick_gelu"]
HUB, FOLDER = "hf-hub:", "local-dir:"

# The settings that the tuned towers implement. A model with any other runs through open_clip.
_PLAIN_MODEL = {"embed_dim", "vision_cfg", "text_cfg", "quick_gelu"}
_PLAIN_VISION = {"image_size", "layers", "width", "head_width", "mlp_ratio", "patch_size"}
_PLAIN_TEXT = {"context_length", "vocab_size", "width", "heads", "layers", "mlp_ratio"}


@dataclass(frozen=True)
class Checkpoint:
    """All that decides a model's output, in a form that needs neither torch nor open_clip."""

    model: str
    weights: str  # a local file
    config: ModelConfig  # open_clip's model configuration, with `quick_gelu` settled
    preprocess: PreprocessConfig  # overrides of open_clip's default preprocessing
    published: bool  # one of open_clip's own tags, so the weights are known to fit `config`

    @property
    def preprocessing(self) -> Preprocessing:
        size = self.config["vision_cfg"].get("image_size", 224)
        height, width = (size, size) if isinstance(size, int) else size
        return Preprocessing(width, height, **self.preprocess)

    @property
    def activation(self) -> Activation:
        return "quick_gelu" if self.config["quick_gelu"] else "gelu"

    @property
    def family(self) -> Literal["vit", "resnet"] | None:
        """The tuned image tower that runs this model, if one does."""
        vision, text = self.config["vision_cfg"], self.config.get("text_cfg", {})
        parts = (self.config, _PLAIN_MODEL), (vision, _PLAIN_VISION), (text, _PLAIN_TEXT)
        if not all(settings.keys() <= known for settings, known in parts):
            return None
        return "vit" if isinstance(vision.get("layers", 12), int) else "resnet"

    @property
    def siglip_patch(self) -> int | None:
        """The side of a patch, if the image tower is SigLIP's at a fixed size."""
        vision = self.config["vision_cfg"]
        name = re.fullmatch(r"vit_\w+_patch(\d+)_siglip_\d+", vision.get("timm_model_name") or "")
        ends_in_pool = (vision.get("timm_pool"), vision.get("timm_proj")) == ("map", "none")
        return int(name[1]) if name and ends_in_pool else None

    @property
    def grid(self) -> tuple[int, int]:
        """The rows and columns of cells that `separate` sees."""
        plain = self.config["vision_cfg"].get("patch_size", 16) if self.family == "vit" else 32
        cell = self.siglip_patch or plain
        return self.preprocessing.height // cell, self.preprocessing.width // cell

    def require_transformers(self, setting: Literal["hf_model_name", "hf_tokenizer_name"]) -> None:
        """Say what to install, if that part of the model is Hugging Face's."""
        if self.config.get("text_cfg", {}).get(setting):
            try:
                import_module("transformers")
            except ImportError as error:
                raise ImportError(
                    f"the text of {self.model} needs the transformers package, which comes with "
                    'the "language" extra: pip install ".[language]"'
                ) from error

    def identity(self) -> dict[str, object]:
        """What a cached vector is keyed on: the weights' content, never their name or date."""
        return {
            "weights": digest_file(self.weights).hex(),
            "config": self.config,
            "preprocessing": asdict(self.preprocessing),
        }


def find_checkpoint(
    model: str, pretrained: str, activation: Activation | None, cache: Cache | None
) -> Checkpoint:
    """Resolve a model name, downloading its weights if they are not on this machine.

    What a published name resolved to is remembered, since asking open_clip again costs seconds
    of imports and a request to the hub.
    """
    if activation not in (None, "gelu", "quick_gelu"):
        raise ValueError(f"activation must be 'gelu' or 'quick_gelu', not {activation!r}")
    if cache is None or model.startswith(FOLDER) or os.path.isfile(pretrained):
        return _resolve(model, pretrained, activation)
    # A published tag has one activation, so stating it, as a stored record does, changes nothing.
    name = json.dumps([model, pretrained, None, version("open_clip_torch")])
    known = cache.recall(name, Checkpoint)
    if known and os.path.isfile(known.weights) and activation in (None, known.activation):
        return known
    checkpoint = _resolve(model, pretrained, activation)
    cache.remember(name, asdict(checkpoint))
    return checkpoint


def _resolve(model: str, pretrained: str, activation: Activation | None) -> Checkpoint:
    bound_hub_timeout()
    if model.startswith((HUB, FOLDER)):
        if pretrained not in ("", "openai"):
            raise ValueError(f"{model} brings its own weights: leave out pretrained={pretrained!r}")
        checkpoint = _from_repository(model)
    else:
        checkpoint = _from_architecture(model.replace("/", "-"), pretrained, activation)
    if "vision_cfg" not in checkpoint.config:
        raise ValueError(f"{model} has no image tower")
    if "genlip_cfg" in checkpoint.config:
        raise ValueError(f"{model} writes captions, and has no space of image and text vectors")
    checkpoint.config.setdefault("quick_gelu", False)
    if activation not in (None, stated := checkpoint.activation):
        raise ValueError(f"{model} with these weights uses {stated}, not activation={activation!r}")
    return checkpoint


def _refuse_torchscript(file: str) -> None:
    """OpenAI publishes its models as programs, which cannot be loaded without running them."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
        if any(name.endswith("/constants.pkl") for name in archive.namelist()):
            raise ValueError(
                f"{file} is a TorchScript program, not a weights file: for OpenAI's models give "
                "pretrained='openai', and for another a file of its state_dict()"
            )


def _from_architecture(model: str, pretrained: str, activation: Activation | None) -> Checkpoint:
    import open_clip

    config = open_clip.get_model_config(model)
    if config is None:
        raise ValueError(f"unknown model {model!r}; open_clip.list_models() has the names")
    tags = open_clip.list_pretrained_tags_by_model(model)
    if release := open_clip.get_pretrained_cfg(model, pretrained):
        try:
            weights = open_clip.download_pretrained(release)
        except OSError as error:
            raise OSError(
                f"the {pretrained!r} weights of {model} are not on this machine "
                "and could not be downloaded"
            ) from error
        config["quick_gelu"] = config.get("quick_gelu") or release.get("quick_gelu", False)
        return Checkpoint(model, weights, config, _preprocess_of(release), published=True)
    if not os.path.isfile(pretrained):
        raise ValueError(
            f"pretrained={pretrained!r} is neither a weights file nor a tag of {model} "
            f"({', '.join(tags) or 'it has none'})"
        )
    _refuse_torchscript(pretrained)

    # A bare file says nothing of its activation or preprocessing: go by the architecture's
    # published weights, and ask where they leave the activation open.
    releases = [open_clip.get_pretrained_cfg(model, tag) for tag in tags]
    if not config.get("quick_gelu"):
        if activation is None and any(release.get("quick_gelu") for release in releases):
            raise ValueError(
                f"{pretrained} does not say which activation it was trained with, and {model} "
                "comes with both: set activation to 'quick_gelu' (OpenAI's weights and those "
                "tuned from them) or 'gelu'"
            )
        config["quick_gelu"] = activation == "quick_gelu"
    usual = [_preprocess_of(release) for release in releases]
    preprocess = usual[0] if usual and all(other == usual[0] for other in usual) else {}
    return Checkpoint(model, os.path.abspath(pretrained), config, preprocess, published=False)


def _from_repository(model: str) -> Checkpoint:
    import open_clip
    from open_clip.factory import _find_checkpoint_in_dir
    from open_clip.pretrained import download_pretrained_from_hf

    place = model.split(":", 1)[1]
    if model.startswith(HUB):
        settings = Path(download_pretrained_from_hf(place, filename="open_clip_config.json"))
        weights = download_pretrained_from_hf(place)
    else:
        folder = Path(place).absolute()
        model, settings = f"{FOLDER}{folder}", folder / "open_clip_config.json"
        if not (weights := _find_checkpoint_in_dir(folder)):
            raise FileNotFoundError(f"{folder} holds no weights file")
    preprocess = _preprocess_of(json.loads(settings.read_bytes()).get("preprocess_cfg", {}))
    config = open_clip.get_model_config(model)
    return Checkpoint(model, weights, config, preprocess, published=False)


def _preprocess_of(settings: Mapping[str, object]) -> PreprocessConfig:
    names = [name for name in PreprocessConfig.__annotations__ if settings.get(name) is not None]
    return cast(PreprocessConfig, {name: settings[name] for name in names})
