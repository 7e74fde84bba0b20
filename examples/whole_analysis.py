"""From a table with a few wrong cells to a report and a saved model, in the current folder."""

from pathlib import Path

import pandas as pd

import steadfit

houses = pd.read_csv(Path(__file__).with_name("houses.csv"), index_col="house").dropna()
result = steadfit.fit("price ~ area + age + district", houses)
print(result.summary())
result.report("houses.html")
result.save("houses.json")

new = {"area": [95, 140], "age": [12, 60], "district": ["north", "centre"]}
print(steadfit.load("houses.json").predict(new, interval="prediction"))
