import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import scs
from samples import plane

import steadfit


@pytest.mark.parametrize("options", [{}, {"method": "sos", "order": 2}], ids=str)
def test_fits_in_threads_keep_their_own_warnings_and_leave_the_filters_alone(options):
    X, y, _ = plane(40, 1)

    def warnings_of(number):
        table = {"x": X[:, 0], "y": y, f"copy{number}": X[:, 0]}
        return steadfit.fit("y ~ .", table, **options).warnings

    with warnings.catch_warnings(record=True) as caught, ThreadPoolExecutor(4) as pool:
        warnings.simplefilter("always")
        expected = list(map(warnings_of, range(16)))
        assert list(pool.map(warnings_of, range(16))) == expected
        warnings.warn("my own", stacklevel=1)
    assert "copy3" in expected[3][0]
    assert str(caught[-1].message) == "my own"


def test_an_interrupt_that_scs_caught_is_raised(monkeypatch):
    solve = scs.SCS.solve

    def interrupted(self, **start):
        solution = solve(self, **start)
        return solution | {"info": solution["info"] | {"status_val": scs.SIGINT}}

    monkeypatch.setattr(scs.SCS, "solve", interrupted)
    with pytest.raises(KeyboardInterrupt):
        steadfit.SoSRegressor(solver="scs", lowest_order=4).fit(*plane(20, 1)[:2])
