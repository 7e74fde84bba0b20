"""Long vectors are handled in blocks of rows, and equal weights as one number."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from shrinkage_samples import KINDS, model, parameters, sample

from steadfit.glm import matrices
from steadfit.glm.scales import robust_scales


@pytest.mark.parametrize("kind", KINDS)
def test_the_size_of_a_block_changes_nothing(kind, monkeypatch):
    X, y = sample(kind, 403, 6, degrees=6)
    offset = np.linspace(-0.2, 0.2, 403)

    def fitted():
        searched = model(kind, searched=True, alpha=[0.02, 0], feature_threshold=4, cv=2)
        searched.fit(X, y, offset=offset)
        return np.append(parameters(searched), getattr(searched, "mislabel_probability_", []))

    expected = fitted()
    monkeypatch.setattr(matrices, "_BLOCK_CELLS", 100)
    monkeypatch.setattr(matrices, "_TEMPORARIES", 100)
    assert len(list(matrices.row_blocks(403))) == 3
    assert_allclose(fitted(), expected, atol=1e-7)


@pytest.mark.parametrize("n", range(2, 12))
def test_equal_weights_give_the_scales_of_nearly_equal_ones(n):
    rng = np.random.default_rng(n)
    X = rng.standard_cauchy((n, 30)) * (rng.random((n, 30)) < 0.6)
    equal, uneven = (robust_scales(X, 1 + tilt * np.arange(n)) for tilt in (0, 1e-15))
    assert_allclose(equal.scale, uneven.scale)
