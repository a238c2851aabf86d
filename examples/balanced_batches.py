"""Give a torch DataLoader batches in which the shortcut says nothing of the class."""

import numpy as np
import torch
from torch.utils.data import DataLoader, TensorDataset

from clipdebias.probes import CausalBalancing

rng = np.random.default_rng(0)
y, site = rng.integers(2, size=(2, 2000))
shortcut = np.where(rng.random(2000) < np.where(site, 0.9, 0.8), y, 1 - y)
X = rng.standard_normal((2000, 16))
X[:, 0] += 2 * y
X[:, 1] += 6 * shortcut

sampler = CausalBalancing(epochs=5).fit(X, y, environment=site).sampler(batch_size=32)
loader = DataLoader(TensorDataset(*map(torch.tensor, (X, y, shortcut))), batch_sampler=sampler)
agreement = torch.cat([label == clue for _, label, clue in loader]).float().mean()
print(
    f"The shortcut is right for {np.mean(y == shortcut):.0%} of rows; in batches, {agreement:.0%}"
)
