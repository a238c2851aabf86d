"""Telling the subject's cells from the background's, and pooling each set."""

import torch
import torch.nn.functional as F
from torch import Tensor

from clipdebias.encoding.towers.foreign import SigLIP
from clipdebias.encoding.towers.resnet import ResNet
from clipdebias.encoding.towers.vit import ViT

Separable = ViT | ResNet | SigLIP
_SOFTNESS = 0.33  # in standard deviations of an image's scores, so that it suits any model


def separate(tower: Separable, pixels: Tensor, prompts: Tensor) -> Tensor:
    """Each image's whole, foreground and background vectors and its mask, joined in one row.

    `prompts` are unit vectors: the subject's, then the scenery's.
    """
    tokens = tower.tokens(pixels)
    cells = F.normalize(tower.cells(tokens), dim=2)
    cosines = cells @ prompts.T
    scores = cosines[..., 0] - cosines[..., 1:].amax(dim=2)
    logits = scores / (_SOFTNESS * scores.std(dim=1, keepdim=True) + 1e-9)

    # A ramp about the median, since a hard cut would let rounding swap whole cells.
    count = logits.shape[1]
    middle = logits.sort(dim=1).values[:, (count - 1) // 2 : count // 2 + 1]  # ONNX has no quantile
    is_background = torch.sigmoid(8 * (middle.mean(dim=1, keepdim=True) - logits))
    vectors = [tower.pool(tokens)]
    for weights in logits.softmax(dim=1), is_background:
        if not isinstance(tower, ViT):
            vectors.append(tower.pool_part(tokens, weights))
        else:  # a ViT's class token has seen the whole image, so it cannot be asked again
            vectors.append((weights[:, None] @ cells)[:, 0])
    return torch.cat([*map(F.normalize, vectors), torch.sigmoid(logits)], dim=1)
