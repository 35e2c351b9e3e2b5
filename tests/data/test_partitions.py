from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simfl.data.partitions import deal_dirichlet, deal_iid, deal_shards

DEALS = [deal_iid]
DEALS += [partial(deal_shards, shards=shards) for shards in (1, 2, 7)]
DEALS += [partial(deal_dirichlet, alpha=alpha) for alpha in (1e-300, 0.01, 1, 1e12)]


def class_counts(deal, labels, sizes, seed=0):
    rows = deal(labels, sizes, np.random.default_rng(seed))
    parts = np.split(labels[rows], np.cumsum(sizes)[:-1])
    return np.array([np.bincount(part, minlength=labels.max() + 1) for part in parts])


@given(
    st.sampled_from(DEALS),
    st.lists(st.integers(1, 30), min_size=1, max_size=20),
    st.integers(0, 50),
    st.integers(2, 12),
)
def test_sizes_are_exact_and_no_sample_is_dealt_twice(deal, sizes, spare, classes):
    rng = np.random.default_rng(spare)
    labels = rng.integers(classes, size=sum(sizes) + spare)
    rows = deal(labels, np.array(sizes), rng)
    assert len(rows) == len(set(rows)) == sum(sizes)
    assert 0 <= rows.min() <= rows.max() < len(labels)


def test_tiny_alpha_with_nothing_to_spare_ends_with_nearly_pure_devices():
    counts = class_counts(partial(deal_dirichlet, alpha=0.01), np.arange(200) % 10, np.full(100, 2))
    assert (counts.sum(axis=0) == 20).all()
    assert (counts.max(axis=1) == 2).mean() > 0.85


@pytest.mark.parametrize("alpha", [0.1, 1, 10])
def test_class_counts_have_the_dirichlet_multinomial_variance(alpha):
    counts = class_counts(partial(deal_dirichlet, alpha=alpha), np.arange(200_000) % 4, np.full(2000, 50))
    assert counts.var() == pytest.approx(50 * 0.25 * 0.75 * (50 + 4 * alpha) / (1 + 4 * alpha), rel=0.06)


def test_two_shards_give_a_device_two_labels_at_most():
    counts = class_counts(partial(deal_shards, shards=2), np.arange(6000) % 10, np.full(100, 60))
    assert set(counts.ravel()) == {0, 30, 60}


def test_unequal_devices_get_their_own_shards():
    sizes = np.arange(10, 60)
    counts = class_counts(partial(deal_shards, shards=1), np.arange(9000) % 3, sizes)
    assert (counts.max(axis=1) < sizes).sum() <= 2  # Only a shard across one of the two boundaries is mixed.


@pytest.mark.parametrize(("equal", "share"), [(False, 0.24), (True, 0.5)])
def test_the_mix_is_centred_on_the_shares_of_the_data_unless_equal(equal, share):
    labels = (np.arange(200_000) % 100 < 24).astype(int)
    counts = class_counts(partial(deal_dirichlet, alpha=1, equal=equal), labels, np.full(1500, 50))
    assert counts[:, 1].mean() / 50 == pytest.approx(share, abs=0.02)
    assert counts[:, 1].var() == pytest.approx(50 * share * (1 - share) * 52 / 3, rel=0.1)
