"""Sizing Ray's actors, and a shard that kills them. test_faults.py has a whole run."""

import os
import sys
from types import SimpleNamespace

import pytest

from clipdebias.io.cluster import fill_on_ray, plan_pool


@pytest.mark.parametrize(
    ("nodes", "workers", "expected"),
    [
        ([(16, 0)], None, (4, 4, 0)),
        ([(2, 0)] * 4, None, (4, 2, 0)),
        ([(6, 0), (6, 0)], None, (2, 4, 0)),
        ([(6, 0), (6, 0)], 3, (3, 3, 0)),
        ([(0, 0), (8, 0), (3, 0)], None, (3, 3, 0)),
        ([(64, 0), (4, 4)], None, (4, 1, 1)),
        ([(16, 1), (2, 1)], None, (2, 2, 1)),
        ([(8, 2)], 3, (3, 2, 0.5)),
        ([(2, 0)], 4, (4, 0.499, 0)),
    ],
)
def test_every_actor_fits_on_a_node(nodes, workers, expected):
    pool = plan_pool([{"CPU": c, "GPU": g} for c, g in nodes], True, 100, workers)
    assert (pool.size, pool.cores, pool.gpus) == pytest.approx(expected)


def test_a_shard_that_always_kills_its_worker_is_named(tiny, tmp_path):
    pytest.importorskip("ray")
    deadly = SimpleNamespace(files=["deadly.tar"], listed=lambda: os._exit(1))
    with pytest.raises(ValueError, match=r"shard 7, .* deadly\.tar, killed its worker 3 times"):
        fill_on_ray(tiny, [(7, deadly, "")], tmp_path, skip_bad=False)
    assert not list(tmp_path.iterdir())


def test_without_ray_the_message_names_the_extra(tiny, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[ray\]"'):
        fill_on_ray(tiny, [], tmp_path, skip_bad=False)
