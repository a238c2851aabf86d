"""A differentiable Wasserstein distance between two sets of features."""

import torch
from torch import Tensor


def wasserstein(a: Tensor, b: Tensor, *, sharpness: float = 10.0, iterations: int = 10) -> Tensor:
    """Sinkhorn's estimate of the cost of moving one set of rows onto another, as a loss.

    Costs are Euclidean. Gradients flow through the costs, not the transport plan.

    Parameters
    ----------
    a : (n, d) tensor
        One set.
    b : (m, d) tensor
        The other.
    sharpness : float, default=10.0
        The kernel is exp(-sharpness · cost / mean cost).
    iterations : int, default=10
        Of Sinkhorn's scaling.

    Returns
    -------
    tensor
        One number, which is 0 if either set is empty.

    Examples
    --------
    >>> import torch
    >>> from clipdebias.probes import wasserstein
    >>> wasserstein(torch.zeros(5, 2), torch.tensor([[3.0, 4.0]]))
    tensor(5.)
    """
    if not len(a) or not len(b):
        return a.sum() * 0 + b.sum() * 0
    wide = torch.promote_types(a.dtype, torch.float32)
    costs = torch.cdist(a.flatten(1).to(wide), b.flatten(1).to(wide))
    with torch.no_grad():
        # The floor keeps a far outlier's row from underflowing to zero.
        kernel = (-sharpness * costs / costs.mean().clamp_min(1e-12)).clamp_min(-30).exp()
        right = kernel.new_ones(len(b))
        for _ in range(iterations):
            left = 1 / (len(a) * kernel @ right)
            right = 1 / (len(b) * left @ kernel)
    return (left[:, None] * kernel * right * costs).sum()
