"""Heavy tails and many features: forecast each country's change in fertility from 30 past changes.

The rates are from the World Bank's World Development Indicators, as shipped with statsmodels.
"""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from sklearn.linear_model import LassoCV

import steadfit

N_LAGS = 30
YEARS = (1995, 2000, 2005, 2010)

rates = sm.datasets.fertility.load_pandas().data.loc[:, "1960":"2011"].dropna()
percent_change = 100 * np.log(rates.rename(columns=int)).diff(axis=1)


def history(year):
    return percent_change.loc[:, year - N_LAGS : year - 1].to_numpy()


def forecast_errors(year):
    """Each country's errors in ``year``, from models that were fitted a year earlier."""
    models = {
        # Huber's loss already bounds a response's pull, so the search need not try clipping it.
        "steadfit": steadfit.ShrinkageRegressorCV(loss="huber", response_threshold=None, cv=3),
        "LassoCV": LassoCV(cv=3, max_iter=100_000),
    }
    forecasts = {
        name: model.fit(history(year - 1), percent_change[year - 1]).predict(history(year))
        for name, model in models.items()
    }
    forecasts["as last year"] = percent_change[year - 1]
    return pd.DataFrame(forecasts).sub(percent_change[year], axis=0)


kurtosis = percent_change.melt()["value"].kurt() + 3
print(f"The yearly changes in {len(rates)} countries have kurtosis {kurtosis:.0f}; normal is 3.")

errors = pd.concat(map(forecast_errors, YEARS))
scores = pd.DataFrame(
    {"mean absolute": errors.abs().mean(), "root mean square": errors.pow(2).mean() ** 0.5}
)
print(f"\nErrors in {YEARS}, in percentage points:", scores.round(2), sep="\n")
