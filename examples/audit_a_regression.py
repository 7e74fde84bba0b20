"""Does a published conclusion rest on a few rows?

Fair (1978), "A theory of extramarital affairs", Journal of Political Economy 86, found that women
who rate their marriage higher spend less time in affairs. He fitted a Tobit model to a survey of
6,366 readers of Redbook. This audits least squares on the same survey, which statsmodels ships.
"""

import pandas as pd
import statsmodels.api as sm

import steadfit

survey = sm.datasets.fair.load_pandas().data
y, X = survey["affairs"], survey.drop(columns="affairs")
X = pd.get_dummies(X, columns=["occupation", "occupation_husb"], drop_first=True, dtype=float)

result = steadfit.stability(X, y, remove=0.01, contrast=[name for name in X if name in survey])
sign = result.sign("rate_marriage")
print(result, sign, sep="\n\n")

# Anyone can check the rows, with any least-squares routine.
whole = sm.OLS(y, sm.add_constant(X)).fit()
rest = sm.OLS(y.drop(sign.labels), sm.add_constant(X.drop(sign.labels))).fit()
for name, fit in [("\nAll rows", whole), ("Without those rows", rest)]:
    print(f"{name}: {fit.params['rate_marriage']:.2g}, t = {fit.tvalues['rate_marriage']:.1f}")
