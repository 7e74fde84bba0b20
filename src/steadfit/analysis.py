"""A whole analysis of a table: `fit`, `load`, and the result that they return."""

import os
import sys
import warnings
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, overload

import pandas as pd

from steadfit.core import notices
from steadfit.core.errors import InputError, SteadfitWarning, listed
from steadfit.core.progress import Progress
from steadfit.core.validation import check_seed, is_dask
from steadfit.design.building import StreamedDesign, build_streamed_design
from steadfit.design.cleaning import Roles
from steadfit.design.matrix import Design, build_design
from steadfit.display.printout import Summary
from steadfit.files.parts import tables as inputs
from steadfit.files.parts.tables import PartedTable
from steadfit.files.source import FrameSource, Source
from steadfit.files.writing import replacing
from steadfit.formula.parsing import Formula, parse
from steadfit.methods import METHODS
from steadfit.methods.baseline import relations_of
from steadfit.methods.certifying import with_certificate
from steadfit.methods.new_rows import StreamedPredictor
from steadfit.methods.predictor import Predictor
from steadfit.methods.robust import explained
from steadfit.results import loading, saving
from steadfit.results.path import fit_least_squares
from steadfit.results.rows import Diagnosis
from steadfit.results.streamed import check_streamed_method, diagnose
from steadfit.results.summary import Findings, gather
from steadfit.sos.certificate import Certificate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FilePath = str | os.PathLike[str]
Interval = Literal["confidence", "prediction"]


class Analysis:
    """The result of `fit` or `load`.

    A loaded one has no data, so it lacks `rows`, `dropped`, `estimator`, `plot` and `certify`.
    """

    def __init__(
        self, predictor: Predictor, findings: Findings, diagnosis: Diagnosis | None = None
    ) -> None:
        self._predictor, self._findings, self._diagnosis = predictor, findings, diagnosis

    @property
    def formula(self) -> str:
        """The formula that was fitted, as text."""
        return self._findings.formula

    @property
    def method(self) -> str:
        """The ``method`` that made the fit: "robust", "sos" or "shrinkage"."""
        return self._findings.method

    @property
    def coefficients(self) -> pd.DataFrame:
        """``estimate`` and ``least_squares``; for the default method also ``std_error``, ``t``,
        ``df``, ``p_value``, the 95% interval's ``lower`` and ``upper``, and ``moved``. Beside a
        cautious fit stands the ``efficient`` one."""
        return self._findings.coefficients.copy()

    @property
    def tests(self) -> pd.DataFrame:
        """For each term, the F test that all of its coefficients are 0. Empty for other methods."""
        return self._findings.tests.copy()

    @property
    def scale(self) -> float | None:
        """A robust estimate of the noise's standard deviation; None for counts and classes."""
        return self._findings.scale

    @property
    def r_squared(self) -> float | None:
        """The share of the variation that the fit explains, among the rows that follow it."""
        return self._findings.r_squared

    @property
    def n_rows(self) -> int:
        """How many rows were fitted."""
        return self._findings.n_rows

    @property
    def details(self) -> dict[str, Any]:
        """The method's own figures, such as the gap or the chosen penalty."""
        return dict(self._findings.details)

    @property
    def warnings(self) -> list[str]:
        """The text of each warning that the fit raised. A saved model keeps them."""
        return list(self._findings.warnings)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """For each fitted row, under its own label: ``observed``, ``fitted``, ``residual``,
        ``std_residual``, ``weight``, ``leverage``, ``kind``, ``outlier``, and for an outlier the
        ``suspect`` column. With ``cells=True``, each numeric column x adds ``suggested_x``, which
        has a value where its cell is wrong. It is a Dask data frame if the table was."""
        return self._data("rows").all_rows

    @property
    def dropped(self) -> pd.Index:
        """The labels of the rows that could not be fitted."""
        return self._data("dropped").dropped

    @property
    def estimator(self) -> Any:
        """The fitted scikit-learn estimator. It takes encoded columns, not the table."""
        return self._data("estimator").outcome.estimator

    def summary(self) -> Summary:
        """The coefficients beside least squares, the worst rows, and any warnings."""
        return Summary(self._findings)

    @overload
    def predict(self, table: Any, interval: None = None, level: float = 0.95) -> pd.Series: ...
    @overload
    def predict(self, table: Any, interval: Interval, level: float = 0.95) -> pd.DataFrame: ...
    def predict(
        self, table: Any, interval: Interval | None = None, level: float = 0.95
    ) -> pd.Series | pd.DataFrame:
        """The response as the formula writes it, or for two classes the second one's probability.

        A "confidence" interval is for the fitted function, and a "prediction" interval for a new
        clean row. With either, the result has the columns ``fit``, ``lower`` and ``upper``. It is
        lazy for a Dask data frame.
        """
        if is_dask(table):
            streamed = StreamedPredictor(self._predictor, interval, level)
            predicted = streamed.lazy(inputs.of_frame(table, (), Progress()))
        else:
            predicted = self._predictor.predict(FrameSource.of(table), interval, level)
        return predicted["fit"] if interval is None else predicted

    def certify(
        self,
        contamination: float,
        *,
        kurtosis: float = 4.0,
        loss: Literal["squared", "absolute"] = "squared",
    ) -> Certificate:
        """Bound this fit's error on the rows as they were before corruption, as `certify` does."""
        data = self._data("certify")
        return data.certificate(contamination=contamination, kurtosis=kurtosis, loss=loss)

    def plot(self, feature: str | None = None) -> "Figure":
        """The diagnostic plots, as one pyplot figure. The fit is drawn along the ``feature``."""
        diagnosis = self._data("plot")
        from matplotlib import pyplot

        from steadfit.display.plots import draw_all, panels

        found = panels(diagnosis, feature)
        return draw_all(pyplot.figure(), found)

    def report(self, path: FilePath) -> None:
        """Write one self-contained HTML page. That of a loaded model has no plots."""
        from steadfit.display.report import page

        content = page(self._findings, self._diagnosis).encode()
        with replacing(path) as stream:
            stream.write(content)

    def save(self, path: FilePath) -> None:
        """Write the model and its summary as JSON, for `load`. A failure leaves any old file."""
        saving.save(self._predictor, self._findings, path)

    def __repr__(self) -> str:
        return f"<steadfit.Analysis of {self.formula!r}: {self.method}, {self.n_rows:,} rows>"

    def _data(self, wanted: str) -> Diagnosis:
        if self._diagnosis is None:
            raise InputError(
                f"{wanted} needs the data, which a saved model does not hold. Fit the table again."
            )
        return self._diagnosis


def fit(
    formula: str,
    table: Any,
    *,
    method: str = "robust",
    weights: str | None = None,
    label: str | None = None,
    categorical: Sequence[str] = (),
    missing: Sequence[str] = (),
    **options: Any,
) -> Analysis:
    """Fit a formula to a table in which some rows may be wrong.

    Parameters
    ----------
    formula : str
        Such as ``"log(price) ~ bs(area, df=4) + district * age"``. Put a name with spaces between
        backticks. It may run Python code, so do not take it from someone you do not trust.
    table : pandas or Dask DataFrame, or a dict of columns
        Text columns are categories. Rows that lack a value are dropped, with a warning.
    method : {"robust", "sos", "shrinkage"}, default="robust"
        "robust" is `RobustRegressor`, the only one with standard errors, intervals and Dask input.
        "sos" is `SoSRegressor`, a proved fit for few features. "shrinkage" is for heavy tails:
        `ShrinkageRegressorCV`, or `ShrinkageClassifierCV` if the target is two classes in text or
        ``family="binomial"``. One number for ``alpha`` turns their search off.
    weights : str, optional
        A column of row weights. Whole numbers are repeat counts.
    label : str, optional
        A column that names the rows. By default, an unused text column that tells them apart.
    categorical : list of str
        Columns to take for categories just as they are written.
    missing : list of str
        More marks for a missing value, such as "?" or "-999".
    **options
        For the method's estimator, such as ``contamination``, ``caution``, ``cells``, ``degree``
        or ``family``.

    Returns
    -------
    Analysis
        Start with its ``summary()``. ``coefficients`` and ``rows`` are data frames, and it can
        ``predict``, ``plot``, ``report``, ``certify`` and ``save``.

    Examples
    --------
    >>> import numpy as np
    >>> import steadfit
    >>> x = np.arange(20.0)
    >>> y = 2 * x + np.sin(x) / 10
    >>> x[3] = 300
    >>> result = steadfit.fit("y ~ x", {"x": x, "y": y})
    >>> result.rows.loc[3, ["kind", "suspect"]].tolist()
    ['bad leverage', 'x']
    """
    check_method(method)
    for name, column in (("weights", weights), ("label", label)):
        if not isinstance(column, str | None):
            raise InputError(f"{name} must be a column's name, got {type(column).__name__}.")
    marks, progress = (
        [str(mark) for mark in _as_list(missing)],
        Progress(bool(options.get("verbose"))),
    )
    data: Source | PartedTable
    if is_dask(table):
        source = (data := inputs.of_frame(table, marks, progress)).header
    else:
        source = data = FrameSource.of(table, marks)
    roles = Roles(weights, label, _as_list(categorical)).found_in(source)
    caller = sys._getframe(1)
    parsed = parse(formula, source, roles.reserved, ChainMap(caller.f_locals, caller.f_globals))
    analysis = analyze(prepare(data, parsed, roles, method, options), method, options)
    for text in analysis.warnings:
        warnings.warn(text, SteadfitWarning, stacklevel=2)
    return analysis


def load(path: FilePath) -> Analysis:
    """Read a model that `Analysis.save` wrote, in this release or any earlier one."""
    return Analysis(*loading.load(path, lambda findings: str(Summary(findings))))


def prepare(
    data: Source | PartedTable,
    formula: Formula,
    roles: Roles,
    method: str,
    options: Mapping[str, Any],
) -> Design | StreamedDesign:
    if isinstance(data, Source):
        return build_design(data, formula, roles)
    check_streamed_method(method)
    return build_streamed_design(data, formula, roles, check_seed(options.get("random_state", 0)))


def analyze(
    design: Design | StreamedDesign,
    method: str,
    options: Mapping[str, Any],
    assumed: Mapping[str, Any] | None = None,
) -> Analysis:
    """Warnings are not raised, but kept in the result. What is ``assumed`` gives a certificate."""
    diagnosis: Diagnosis
    with notices.holding() as held:
        if isinstance(design, StreamedDesign):
            diagnosis = diagnose(design, options)
        else:
            outcome = METHODS[method].fit(design, options)
            progress = Progress(bool(options.get("verbose")))
            diagnosis = Diagnosis(design, outcome, fit_least_squares(design, outcome, progress))
    notes = list(dict.fromkeys(map(str, held)))
    if diagnosis.outcome.fit is not None:
        outcome, found = explained(diagnosis.outcome, diagnosis.design, *diagnosis.sample)
        diagnosis, notes = replace(diagnosis, outcome=outcome), notes + found
    if assumed is not None:
        certified = with_certificate(diagnosis.outcome, diagnosis.certificate(**assumed))
        diagnosis = replace(diagnosis, outcome=certified)
    findings = gather(method, diagnosis, diagnosis.design.notes + notes)
    relations = relations_of(diagnosis.design, diagnosis.outcome)
    return Analysis(replace(diagnosis.predictor, relations=relations), findings, diagnosis)


def check_method(method: object) -> None:
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"method must be one of {listed(list(METHODS))}; got {method!r}.")


def _as_list(values: Any) -> list[Any]:
    return [values] if isinstance(values, str | int | float) else list(values)
