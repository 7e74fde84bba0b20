"""A real table with categories and errors: what a journey costs, with the traveller's time.

The data's notes define ``gc`` as the fare ``invc`` plus the minutes ``invt`` times a value of time.
So the fare's coefficient must be 1, and the mode of travel must not matter. The data is Greene
and Hensher's (1997), as shipped with statsmodels.
"""

import statsmodels.api as sm
import statsmodels.formula.api as smf

import steadfit

trips = sm.datasets.modechoice.load_pandas().data
trips["mode"] = trips["mode"].map({1: "air", 2: "train", 3: "bus", 4: "car"})
formula = "gc ~ invc + invt + mode"

first = steadfit.fit(formula, trips)
beside = first.coefficients[["estimate", "least_squares"]].assign(
    statsmodels_rlm=smf.rlm(formula, trips, M=sm.robust.norms.TukeyBiweight()).fit().params
)
print(beside.round(3))

# Nearly half of the rows are flagged, which is too many for mistakes. Who are they?
is_flagged = first.rows["outlier"]
by_party = is_flagged.groupby(trips["psize"].astype(int)).mean()
print("\nShare flagged, by size of party:", by_party.round(2).to_string(), sep="\n")

# Parties have a higher value of time. Within them, two air journeys break the definition.
second = steadfit.fit(formula, trips[is_flagged])
print(f"\n{second.summary()}")
