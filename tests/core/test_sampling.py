import numpy as np
import pytest

from steadfit.core import blocks
from steadfit.core.progress import Progress
from steadfit.core.sampling import draw, evened


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 37)


def numbered(weight):
    number = np.arange(len(weight), dtype=float)
    return blocks.ArrayBlocks(number[:, None], number, weight, width=1, progress=Progress())


def test_weighted_sums_over_the_sample_are_unbiased():
    weight = np.random.default_rng(0).lognormal(size=600)
    samples = [draw(numbered(weight), "", size=40, seed=seed).rows for seed in range(300)]
    assert {len(rows.y) for rows in samples} == {40}
    totals = [rows.weight @ rows.y for rows in samples]
    standard_error = np.std(totals) / np.sqrt(len(totals))
    assert np.mean(totals) == pytest.approx(weight @ np.arange(600), abs=3 * standard_error)


def test_a_small_source_is_kept_whole_without_its_weightless_rows():
    weight = np.arange(100.0) % 3
    drawn = draw(numbered(weight), "", size=100, seed=0)
    assert drawn.is_complete
    assert drawn.rows.y.tolist() == np.flatnonzero(weight).tolist()
    assert drawn.rows.weight.tolist() == weight[weight > 0].tolist()


def test_the_sample_does_not_depend_on_the_blocks(monkeypatch):
    in_pieces = draw(numbered(np.ones(999)), "", size=9, seed=0).rows
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 999)
    assert draw(numbered(np.ones(999)), "", size=9, seed=0).rows.y.tolist() == in_pieces.y.tolist()


def test_a_sample_by_content_is_fair_and_does_not_depend_on_the_order():
    def drawn(values, seed):
        source = blocks.ArrayBlocks(
            values[:, None], values, np.ones(600), width=1, progress=Progress()
        )
        return sorted(draw(source, "", size=40, seed=seed, by_content=True).rows.y)

    values = np.arange(600.0)
    assert drawn(values, 0) == drawn(np.random.default_rng(0).permutation(values), 0)
    means = [np.mean(drawn(values, seed)) for seed in range(100)]
    standard_error = values.std() / np.sqrt(40)
    assert np.mean(means) == pytest.approx(values.mean(), abs=0.3 * standard_error)
    assert np.std(means) == pytest.approx(standard_error, rel=0.25)


def test_only_eligible_rows_are_drawn():
    drawn = draw(numbered(np.ones(999)), "", size=9, seed=0, eligible=lambda block: block.y > 995)
    assert drawn.rows.y.tolist() == [996, 997, 998]


def test_a_drawn_row_keeps_its_offset_cluster_and_levels():
    number = np.arange(5000)
    source = blocks.ArrayBlocks(
        number[:, None],
        number * 2.0,
        np.ones(5000),
        width=600,
        progress=Progress(),
        offset=number * 3.0,
        clusters=number[:, None] // 10,
        levels=np.column_stack([number % 7, number % 11]),
    )
    rows = draw(source, "", size=50, seed=0).rows
    own = rows.X[:, 0]
    assert len(own) == 50
    np.testing.assert_array_equal(rows.offset, 3 * own)
    np.testing.assert_array_equal(rows.clusters[:, 0], own // 10)
    np.testing.assert_array_equal(rows.levels, np.column_stack([own % 7, own % 11]))


@pytest.mark.parametrize(
    ("weight", "share", "removable"),
    [(1, 0.29, 29), (1, 0.015, 1), (3, 0.015, 4), (0.01, 0.015, 0.015), (1, None, np.inf)],
)
def test_only_whole_rows_are_removable_if_weights_count_them(weight, share, removable):
    drawn = draw(numbered(np.full(100, float(weight))), "", size=9, seed=0)
    assert drawn.removable(share) == pytest.approx(removable)


def test_evened_weights_keep_the_weight_of_every_run_of_rows():
    rng = np.random.default_rng(0)
    weight = 2 * np.where(rng.random(500) < 0.3, rng.random(500), 1)
    even = evened(weight)
    assert set(even) == {0, 2}
    assert (even[weight == 2] == 2).all()
    assert np.ptp((even - weight).cumsum()) <= 2


def test_weights_that_mostly_differ_are_not_evened():
    weight = np.linspace(0.1, 1, 50)
    assert evened(weight).tolist() == weight.tolist()
