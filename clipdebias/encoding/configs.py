"""The parts of open_clip's settings that we read. A model's may have other keys too."""

from collections.abc import Sequence
from typing import Required, TypedDict


class VisionConfig(TypedDict, total=False):
    image_size: int | Sequence[int]
    layers: int | Sequence[int]
    width: int
    head_width: int
    patch_size: int
    timm_model_name: str
    timm_pool: str
    timm_proj: str


class TextConfig(TypedDict, total=False):
    heads: int
    hf_model_name: str
    hf_tokenizer_name: str


class ModelConfig(TypedDict, total=False):
    embed_dim: Required[int]
    vision_cfg: VisionConfig
    text_cfg: TextConfig
    quick_gelu: bool


class PreprocessConfig(TypedDict, total=False):
    mean: Sequence[float]
    std: Sequence[float]
    interpolation: str
    resize_mode: str
    fill_color: int
