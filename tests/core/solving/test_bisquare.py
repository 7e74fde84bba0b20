"""The bisquare and its scale, against closed forms."""

import numpy as np
import pytest

from steadfit.core.solving import bisquare


@pytest.mark.parametrize("slope", [0.0, -1e83, 1e-300, 1e83])
@pytest.mark.parametrize(("loss", "factor"), [(0.0, 0.5), (4.2e99, 2.0)])
def test_a_flat_scale_equation_takes_a_bounded_step(loss, factor, slope):
    equation = np.array([loss, 2.1e99, slope])
    assert bisquare.improved_scale(3.0, equation) == pytest.approx(3 * factor)
