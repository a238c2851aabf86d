"""The one training loop, and the device that it runs on."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Plan:
    """A method, as the loop sees it. Each loss that `epoch` yields is one update."""

    network: nn.Module  # from rows to class logits
    optimizer: torch.optim.Optimizer
    epoch: Callable[[], Iterator[Tensor]]
    clip: float | None = None  # of the gradient's norm


def chosen_device(name: str) -> torch.device:
    """`"auto"` takes CUDA if there is any."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.device(name)
    except RuntimeError as error:
        raise ValueError(f"device must be 'auto' or one of torch's, not {name!r}") from error


def train(
    plan: Plan,
    epochs: int,
    score: Callable[[], tuple[float, float]] | None = None,
    patience: int | None = None,
) -> int:
    """Train with a rate that falls linearly, and return the number of the epoch that is kept.

    With `score`, that is the best epoch, and training stops `patience` epochs after it.
    """
    parameters = [value for group in plan.optimizer.param_groups for value in group["params"]]
    rates = [group["lr"] for group in plan.optimizer.param_groups]
    kept, best, state = epochs, None, None
    for epoch in range(1, epochs + 1):
        for group, rate in zip(plan.optimizer.param_groups, rates, strict=True):
            group["lr"] = rate * (1 - (epoch - 1) / epochs)
        plan.network.train()
        for loss in plan.epoch():
            plan.optimizer.zero_grad()
            loss.backward()
            if plan.clip:
                nn.utils.clip_grad_norm_(parameters, plan.clip)
            plan.optimizer.step()
        plan.network.eval()
        if not all(values.isfinite().all() for values in parameters):
            raise ValueError(f"training diverged in epoch {epoch}; lower learning_rate")
        if score is None:
            continue
        now = score()
        if best is None or now > best:
            kept, best, state = epoch, now, deepcopy(plan.network.state_dict())
        elif patience is not None and epoch - kept >= patience:
            break
    if state is not None:
        plan.network.load_state_dict(state)
    return kept
