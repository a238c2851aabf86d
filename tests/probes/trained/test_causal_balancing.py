import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

from clipdebias.probes import (
    CausalBalancing,
)


def test_learnt_matching_weakens_the_shortcut_in_a_data_loader(draw_planted):
    parts = draw_planted(1500, 0.9, seed=2), draw_planted(1500, 0.8, seed=3)
    X, y, bias = (
        np.concatenate([getattr(p, name) for p in parts]) for name in ("X", "y", "attribute")
    )
    environment = np.repeat(["north", "south"], 1500)
    head = CausalBalancing(epochs=2).fit(X, y, environment=environment)
    assert (environment[head.partners_] == environment[:, None]).all()
    assert head.n_distinct_partners_ > 300

    def agreement(sampler):
        loader = DataLoader(
            TensorDataset(torch.tensor(y), torch.tensor(bias)), batch_sampler=sampler
        )
        batches = list(loader)
        assert len(batches) == len(loader)
        assert all(labels.float().mean() == 0.5 for labels, _ in batches)
        return torch.cat([labels == biases for labels, biases in batches]).float().mean()

    assert agreement(head.sampler()) < 0.7
    oracle = CausalBalancing(epochs=1).fit(X, y, attribute=bias)
    assert agreement(oracle.sampler()) == pytest.approx(0.5, abs=0.01)
    unmatched = CausalBalancing(epochs=1).fit(X, y, attribute=np.zeros(3000))
    assert agreement(unmatched.sampler()) > 0.8
    with pytest.raises(ValueError, match="two environments"):
        head.fit(X, y, environment=np.zeros(3000))
