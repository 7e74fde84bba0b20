"""Heavy tails and many features: forecast each country's change in fertility from 30 past changes.

Wars, famines and revised censuses make a few changes many times larger than the rest.
"""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from sklearn.linear_model import LassoCV

import steadfit

N_LAGS = 30

rates = sm.datasets.fertility.load_pandas().data.loc[:, "1960":"2011"].dropna()
percent_change = 100 * np.log(rates.rename(columns=int)).diff(axis=1)


def history(year):
    return percent_change.loc[:, year - N_LAGS : year - 1].to_numpy()


def forecast_errors(year):
    """Mean absolute errors in ``year``, of models that were fitted a year earlier."""
    models = {
        "steadfit": steadfit.ShrinkageRegressorCV(loss="huber", cv=3),
        "LassoCV": LassoCV(cv=3, max_iter=100_000),
    }
    forecasts = {
        name: model.fit(history(year - 1), percent_change[year - 1]).predict(history(year))
        for name, model in models.items()
    }
    forecasts["as last year"] = percent_change[year - 1]
    return pd.DataFrame(forecasts).sub(percent_change[year], axis=0).abs().mean()


errors = pd.DataFrame({year: forecast_errors(year) for year in (1995, 2000, 2005, 2010)}).T
print(f"Mean absolute error, in percentage points, over {len(rates)} countries:")
print(errors.round(2))
