"""The conditional VAE from which causal balancing gets its balancing scores."""

from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clipdebias.probes.trained.loop import Plan, train
from clipdebias.probes.trained.rows import ROW_LENGTH, Rows

_WIDTH = 128


class _ConditionalVAE(nn.Module):
    def __init__(self, width: int, classes: int, environments: int, latent: int) -> None:
        super().__init__()
        self.classes, self.environments = classes, environments
        self.encoder = _two_layers(width + classes + environments, 2 * latent)
        self.decoder = _two_layers(latent + classes, width)
        self.prior_means = nn.Parameter(torch.zeros(classes, environments, latent))

    def posterior(self, x: Tensor, y: Tensor, e: Tensor) -> tuple[Tensor, ...]:
        """The latent's mean and log variance."""
        labels = F.one_hot(y, self.classes), F.one_hot(e, self.environments)
        return self.encoder(torch.cat([x, *labels], dim=1)).chunk(2, dim=1)

    def loss(self, x: Tensor, y: Tensor, e: Tensor) -> Tensor:
        mean, log_variance = self.posterior(x, y, e)
        z = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        rebuilt = self.decoder(torch.cat([z, F.one_hot(y, self.classes)], dim=1))
        divergence = (
            (mean - self.prior_means[y, e]).square() + log_variance.exp() - log_variance - 1
        )
        return ((x - rebuilt).square().sum() + divergence.sum()) / (2 * len(x))


def balancing_scores(rows: Rows, environments: np.ndarray, latent: int, epochs: int) -> np.ndarray:
    """Each row's p(class | latent covariate, environment)."""
    # Unit variance in each dimension; on shorter rows the KL term wins and the latent collapses.
    X = rows.X * (rows.X.shape[1] ** 0.5 / ROW_LENGTH)
    y, e = rows.tensor(rows.classes), rows.tensor(environments)
    vae = _ConditionalVAE(X.shape[1], rows.class_count, int(e.max()) + 1, latent).to(X.device)

    def epoch() -> Iterator[Tensor]:
        return (vae.loss(X[batch], y[batch], e[batch]) for batch in rows.batches(environments))

    train(Plan(vae, torch.optim.Adam(vae.parameters(), 3e-3, fused=True), epoch), epochs)

    counts = np.ones(vae.prior_means.shape[:2])
    np.add.at(counts, (rows.classes, environments), 1)
    logits = rows.tensor(np.log(counts).T)[e]
    with torch.no_grad():
        for label in range(rows.class_count):
            z, _ = vae.posterior(X, torch.full_like(y, label), e)
            logits[:, label] -= (z - vae.prior_means[label, e]).square().sum(dim=1) / 2
    return logits.softmax(dim=1).cpu().numpy()


def _two_layers(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, outputs))
