"""The supervised contrastive loss that CnC and the contrastive adapter share."""

import torch
import torch.nn.functional as F
from torch import Tensor


def contrastive_loss(
    anchors: Tensor,
    others: Tensor,
    positive: Tensor,
    negative: Tensor,
    temperature: float,
    *,
    positives_compete: bool = False,
) -> Tensor:
    """Each anchor's mean loss at telling one positive from all of its negatives, by cosine.

    `positive` and `negative` are (anchors, others) masks. An anchor with no positive adds nothing.
    With `positives_compete`, each is told from the other positives too.
    """
    similarity = F.normalize(anchors) @ F.normalize(others).T / temperature
    rivals = positive | negative if positives_compete else negative
    lag = similarity.masked_fill(~rivals, -1e4).logsumexp(dim=1, keepdim=True) - similarity
    losses = ((lag if positives_compete else F.softplus(lag)) * positive).sum(dim=1)
    counts = positive.sum(dim=1)
    return (losses / counts.clamp_min(1)).sum() / torch.count_nonzero(counts).clamp_min(1)
