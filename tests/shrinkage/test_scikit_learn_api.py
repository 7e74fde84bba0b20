import doctest
import subprocess
import sys

import pytest
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from steadfit import (
    ShrinkageClassifier,
    ShrinkageClassifierCV,
    ShrinkageRegressor,
    ShrinkageRegressorCV,
    Shrinker,
)
from steadfit.shrinkage import classifier, regressor, transformer

ESTIMATORS = [
    Shrinker(),
    Shrinker("elementwise"),
    ShrinkageRegressor(),
    ShrinkageRegressor(0.1, loss="huber", l1_ratio=0.5),
    ShrinkageRegressor(0.1, family="poisson", refit_support=True),
    ShrinkageClassifier(),
    ShrinkageClassifier(0.02, flip_probability=0.1, likelihood="exact"),
    ShrinkageClassifier(flip_probability="auto"),
    ShrinkageRegressorCV(feature_threshold=[2, None], cv=2),
    ShrinkageClassifierCV(cv=2),
]


# The checks' small samples are separable, or have more columns than rows.
@pytest.mark.filterwarnings("ignore::steadfit.SteadfitWarning")
@parametrize_with_checks(ESTIMATORS)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::steadfit.SteadfitWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("module", [transformer, regressor, classifier])
def test_the_docstring_examples(module):
    failed, attempted = doctest.testmod(module)
    assert attempted > 0
    assert failed == 0


def test_importing_loads_nothing_heavy():
    code = "import sys, steadfit; print(*{'numba', 'torch', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
