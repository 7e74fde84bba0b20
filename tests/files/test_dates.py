import datetime

import numpy as np
import pandas as pd
import pytest
from commands import printed, run
from partitioning import cut

import steadfit

DATES = pd.Series(pd.date_range("2023-11-20", periods=160, freq="3D"))
DAYS = np.array([(date.date() - datetime.date(1970, 1, 1)).days for date in DATES])
NOISE = np.random.default_rng(0).normal(size=160)
TABLE = pd.DataFrame({"when": DATES, "y": 0.05 * (DAYS - DAYS[0]) + NOISE})
LINE = np.polyfit(DAYS, TABLE["y"], 1)[::-1]


def estimates(formula, table, **options):
    return steadfit.fit(formula, table, contamination=0, **options).coefficients["estimate"]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%y", "%m/%d/%y"),
        *(
            "%d %b %Y",
            "%d%b%Y",
            "%a %d %B %Y",
            "%d-%b-%y",
            "%B %d, %Y",
            "%Y-%m-%dT%H:%M:%S+02:00",
            "%m/%d/%Y %I:%M %p",
        ),
    ],
)
def test_each_spelling_gives_the_line_through_the_days(spelling, tmp_path):
    TABLE.assign(when=DATES.dt.strftime(spelling)).to_csv(tmp_path / "t.csv", index=False)
    result = printed(f"fit {tmp_path}/t.csv --target y --contamination 0")
    np.testing.assert_allclose(list(result["coefficients"].values()), LINE)


@pytest.mark.parametrize(
    "when",
    [
        DATES,
        DATES.dt.date,
        DATES.dt.tz_localize("UTC"),
        DATES.dt.as_unit("s"),
        DATES.dt.date.astype("date32[pyarrow]"),
    ],
)
def test_each_type_gives_that_line_and_says_its_unit(when):
    result = steadfit.fit("y ~ when", TABLE.assign(when=when), contamination=0)
    np.testing.assert_allclose(result.coefficients["estimate"], LINE)
    assert "unit is one day" in str(result.summary())


def test_the_parts_of_a_date_are_the_calendars(tmp_path):
    table = TABLE.assign(
        a=DATES.dt.year,
        b=DATES.dt.month.astype("category"),
        c=DATES.dt.day_of_week >= 5,
        d=DAYS > 19800,
    )
    formula = "y ~ year(when) + month(when) + I(weekday(when) >= 5) + I(when > '2024-03-18')"
    np.testing.assert_allclose(estimates(formula, table), estimates("y ~ a + b + c + d", table))
    np.testing.assert_allclose(estimates(formula, cut(table, 0.3)), estimates(formula, table))
    result = steadfit.fit(formula, table)
    result.save(tmp_path / "model.json")
    as_text = table.assign(when=DATES.dt.strftime("%d %B %Y"))
    np.testing.assert_allclose(
        steadfit.load(tmp_path / "model.json").predict(as_text), result.rows["fitted"]
    )
    assert "trend in time" in str(result.summary())


def test_an_ambiguous_date_names_the_option(tmp_path):
    dates = pd.Series(pd.date_range("2021-01-03", periods=40, freq="MS") + pd.Timedelta(days=2))
    table = pd.DataFrame({"when": dates.dt.strftime("%d/%m/%Y"), "y": NOISE[:40]})
    table.to_csv(tmp_path / "t.csv", index=False)
    assert "--date-order dmy" in run(f"fit {tmp_path}/t.csv --target y", status=2).stderr
    with pytest.raises(ValueError, match=r"'03/02/2021' in row 0.*date_order='mdy'"):
        steadfit.fit("y ~ when", table)
    run(f"fit {tmp_path}/t.csv --target y --date-order dmy --save {tmp_path}/model.json")
    expected = steadfit.fit("y ~ when", table.assign(when=dates)).rows["fitted"]
    np.testing.assert_allclose(steadfit.load(tmp_path / "model.json").predict(table), expected)


def test_a_year_of_two_digits_that_comes_first_is_not_taken_for_a_day():
    table = TABLE.assign(when=DATES.dt.strftime("%y-%m-%d"))
    with pytest.raises(ValueError, match="date_order='ymd'"):
        steadfit.fit("y ~ when", table)
    np.testing.assert_allclose(estimates("y ~ when", table, date_order="ymd"), LINE)


@pytest.mark.parametrize(
    ("formula", "cell", "message"),
    [
        ("y ~ when", "2024-02-30", "'2024-02-30' in row 7"),
        ("y ~ when", "soon", "'soon' in row 7"),
        ("when ~ month(y)", "2024-02-03", "month takes a column of dates"),
        ("y ~ I(when > '03/04/2024')", "2024-02-03", "year-month-day"),
    ],
)
def test_a_mistake_is_explained(formula, cell, message):
    table = TABLE.assign(when=DATES.dt.strftime("%Y-%m-%d").mask(TABLE.index == 7, cell))
    with pytest.raises(ValueError, match=message):
        steadfit.fit(formula, table)


def test_a_mistyped_year_is_the_suspect():
    table = TABLE.assign(when=DATES.mask(TABLE.index == 9, pd.Timestamp("2204-01-01")))
    assert steadfit.fit("y ~ when", table).rows.loc[9, ["kind", "suspect"]].tolist() == [
        "bad leverage",
        "when",
    ]


def test_the_order_is_learnt_once_for_all_parts_and_new_rows(tmp_path):
    for spelling in ("%d/%m/%Y", "%m/%d/%Y"):
        table = TABLE.assign(when=DATES.dt.strftime(spelling))
        parts = cut(table, 0.025, 0.045)  # The second has only the first days of December.
        result = steadfit.fit("y ~ when", parts, contamination=0)
        np.testing.assert_allclose(result.coefficients["estimate"], LINE)
        result.save(tmp_path / "model.json")
        predicted = steadfit.load(tmp_path / "model.json").predict(table[4:5])
        np.testing.assert_allclose(predicted, LINE @ [1, DAYS[4]])
    with pytest.raises(ValueError, match="in the order mdy, but has '25/12/2024'"):
        result.predict({"when": ["25/12/2024"]})
    mixed = table.assign(when=table["when"].mask(table.index < 80, DATES.dt.strftime("%d/%m/%Y")))
    with pytest.raises(ValueError, match="different orders"):
        steadfit.fit("y ~ when", cut(mixed, 0.5))


def test_months_are_dates_unless_they_recur():
    months = pd.Series(pd.date_range("2010-01-01", periods=160, freq="MS"))
    expected = estimates("y ~ when", TABLE.assign(when=months))
    for when in (
        months.dt.strftime("%Y-%m"),
        months.dt.strftime("%b %Y"),
        months.dt.to_period("M"),
    ):
        np.testing.assert_allclose(estimates("y ~ when", TABLE.assign(when=when)), expected)
    with pytest.raises(ValueError, match="Say which"):
        estimates("y ~ when", TABLE.assign(when=months.dt.strftime("%y-%m-%d")))
    assert (
        len(
            estimates(
                "y ~ when",
                TABLE.assign(when=np.resize(["2010-01", "2010-02", "2010-03"], 160), y=NOISE),
            )
        )
        == 3
    )


@pytest.mark.parametrize("spelling", ["%m/%d/%y", "%d-%b-%y"])
def test_a_doubtful_century_draws_a_warning(spelling):
    table = TABLE.assign(when=(DATES - pd.DateOffset(years=60)).dt.strftime(spelling))
    with pytest.warns(steadfit.SteadfitWarning, match="was read as 2063"):
        steadfit.fit("y ~ when", table)


@pytest.mark.parametrize("formula", ["y ~ C(when)", "y ~ 1 | when"])
def test_a_day_is_one_level_however_it_is_stored(formula):
    table = TABLE.assign(when=np.resize(DATES[:4], 160), y=NOISE)
    result = steadfit.fit(formula, table, contamination=0)
    assert result.predict({"when": ["2023-11-23"]})[0] == pytest.approx(NOISE[1::4].mean())


def test_a_trend_goes_by_the_instant_and_a_calendar_by_the_clock():
    local = DATES.dt.tz_localize("Asia/Tokyo")
    result = steadfit.fit("y ~ when", TABLE.assign(when=local))
    np.testing.assert_allclose(
        result.predict({"when": local.dt.tz_convert("UTC")}), result.rows["fitted"]
    )
    formula, noise = "y ~ weekday(when) + I(when >= '2024-03-19')", TABLE.assign(y=NOISE)
    np.testing.assert_allclose(
        estimates(formula, noise.assign(when=local)), estimates(formula, noise)
    )

    zones = np.resize(["UTC", "Asia/Tokyo", "America/New_York"], 160)
    logged = [
        str(one.tz_localize("UTC").tz_convert(zone))
        for one, zone in zip(DATES, map(str, zones), strict=True)
    ]
    with pytest.warns(steadfit.SteadfitWarning, match="read in UTC"):
        np.testing.assert_allclose(estimates("y ~ when", TABLE.assign(when=logged)), LINE)
