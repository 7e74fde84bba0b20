"""The result of an analysis, and `load`."""

import os
from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
import pandas as pd

from steadfit.core.errors import InputError
from steadfit.core.progress import Progress
from steadfit.design.cleaning import kept_columns
from steadfit.display.printout import Printout
from steadfit.files.parts.tables import Table, of_frame
from steadfit.files.source import Notation
from steadfit.files.writing import replacing
from steadfit.inference.hypotheses import WaldTest, confidence_limits, wald_test
from steadfit.model.new_rows import NewRows
from steadfit.results import summary
from steadfit.results.models import FittedModel, SavedModel
from steadfit.results.rows import RowDiagnostics
from steadfit.results.saved import loading, saving

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from steadfit.analysis.stability import TableStability, Terms
    from steadfit.sos.certificate import Certificate

FilePath = str | os.PathLike[str]
Interval = Literal["confidence", "prediction"]


class Analysis:
    """The result of `fit` or `load`.

    A loaded one has no data, so it lacks `rows`, `dropped`, `estimator`, `plot`, `certify` and
    `stability`.
    """

    def __init__(self, model: FittedModel | SavedModel) -> None:
        self._model = model

    @property
    def formula(self) -> str:
        """The formula that was fitted, as text."""
        return self._model.summary.formula

    @property
    def method(self) -> str:
        """The ``method`` that made the fit."""
        return self._model.summary.method

    @property
    def coefficients(self) -> pd.DataFrame:
        """``estimate`` and ``least_squares``; for the default method also ``std_error``, ``t``,
        ``df``, ``p_value``, the 95% interval's ``lower`` and ``upper``, and ``moved``. Beside a
        cautious fit stands the ``efficient`` one. With a family, ``maximum_likelihood`` stands
        for least squares, and an ``odds_ratio``, ``rate_ratio`` or ``mean_ratio`` is added."""
        return self._model.coefficients.copy()

    @property
    def covariance(self) -> pd.DataFrame:
        """Of the estimates, by their names. It is NaN for one that was not estimated."""
        table, curve = self._with_errors("covariance"), self._model.predictor.curve
        assert curve.uncertainty is not None
        is_estimated = table["std_error"].notna().to_numpy()
        with np.errstate(over="ignore", invalid="ignore"):
            root = curve.uncertainty.root @ curve.polynomial.monomials.expansion()[:, -len(table) :]
            covariance = np.where(np.outer(is_estimated, is_estimated), root.T @ root, np.nan)
        return pd.DataFrame(covariance, table.index, table.index)

    def intervals(self, level: float = 0.95) -> pd.DataFrame:
        """Each coefficient's ``lower`` and ``upper`` limit and, with a family, its ratio's."""
        table = self._with_errors("intervals")
        estimate, std_error, df = table[["estimate", "std_error", "df"]].to_numpy().T
        lower, upper = confidence_limits(estimate, std_error, df, level)
        limits = {"lower": lower, "upper": upper}
        if ratio := next((name for name in summary.RATIOS.values() if name in table), None):
            limits |= summary.ratios(ratio, {"estimate": table["estimate"], **limits})
        return pd.DataFrame(limits, table.index)

    def test(self, hypothesis: str) -> WaldTest:
        """Wald's test of linear restrictions, such as ``"a = b, c = 0"``. The text is never run."""
        table = self._with_errors("test")
        estimate, df = table["estimate"].to_numpy(), table["df"].to_numpy()
        names, pooled = table.index.tolist(), self._model.summary.details.get("pooled_df")
        return wald_test(hypothesis, names, estimate, self.covariance.to_numpy(), df, pooled)

    @property
    def effects(self) -> dict[str, pd.Series]:
        """Each absorbed effect's value at each of its levels. The first carries the constant."""
        return {effect.name: effect.values.copy() for effect in self._model.predictor.effects}

    @property
    def tests(self) -> pd.DataFrame:
        """For each term, the F test that all of its coefficients are 0. Empty for other methods."""
        return self._model.summary.tests.copy()

    @property
    def scale(self) -> float | None:
        """A robust estimate of the noise's standard deviation; None for counts and classes."""
        return self._model.summary.scale

    @property
    def r_squared(self) -> float | None:
        """The share of the variation that the fit explains, among the rows that follow it."""
        return self._model.summary.r_squared

    @property
    def n_rows(self) -> int:
        """How many rows were fitted."""
        return self._model.summary.n_rows

    @property
    def details(self) -> dict[str, Any]:
        """The method's own figures, such as the gap or the chosen penalty."""
        return dict(self._model.summary.details)

    @property
    def warnings(self) -> list[str]:
        """The text of each warning that the fit raised. A saved model keeps them."""
        return list(self._model.warnings)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """For each fitted row, under its own label: ``observed``, ``fitted``, ``residual``,
        ``std_residual``, ``weight``, ``leverage``, ``kind``, ``outlier``, and for an outlier the
        ``suspect`` column. With ``cells=True``, each numeric column x adds ``suggested_x``, which
        has a value where its cell is wrong. It is a Dask data frame if the table was."""
        return self._data("rows").frame

    @property
    def dropped(self) -> pd.Index:
        """The labels of the rows that could not be fitted."""
        return self._data("dropped").dropped

    @property
    def estimator(self) -> Any:
        """The fitted scikit-learn estimator. It takes encoded columns, not the table."""
        if (estimator := self._data("estimator").fit.estimator) is None:
            raise InputError("A fit with absorbed effects has no scikit-learn estimator.")
        return estimator

    def summary(self) -> Printout:
        """The coefficients beside least squares, the worst rows, and any warnings."""
        return Printout(self._model.summary)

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
        predicted = self._predicting(_opened(table), interval, level).as_frame()
        return predicted["fit"] if interval is None else predicted

    def check(
        self, table: Any, *, label: str | None = None, keep: Sequence[str] = ()
    ) -> pd.DataFrame:
        """Judge new rows, which have the response, by the rules that judged the fitted ones.

        The columns are those of `rows`, without ``weight``. A flagged row also has a ``suggested``
        value for its ``suspect`` cell. A row that cannot be judged has the ``kind`` "unseen
        category" or "incomplete". ``label`` and ``keep`` are as in `fit`.
        """
        return self._checking(_opened(table), label, keep).as_frame()

    def certify(
        self,
        contamination: float,
        *,
        kurtosis: float = 4.0,
        loss: Literal["squared", "absolute"] = "squared",
    ) -> "Certificate":
        """Bound this fit's error on the rows as they were before corruption, as `certify` does."""
        from steadfit.methods.certifying import certificate_of

        fitted = self._data("certify").fit
        return certificate_of(fitted, contamination=contamination, kurtosis=kurtosis, loss=loss)

    def stability(
        self,
        remove: float = 0.01,
        *,
        among: Literal["all", "kept"] = "all",
        terms: "Terms | None" = None,
        signs: bool | None = None,
        fence: float | None = None,
        verbose: bool = False,
    ) -> "TableStability":
        """Prove how far removing rows can move least squares, as `steadfit.stability` does.

        It concerns least squares ``among`` all rows, or those that the robust fit "kept". ``terms``
        names coefficients or terms, or is a contrast such as ``{"a": 1, "b": -1}``. With ``signs``,
        the default for named terms, it prints how many rows each sign takes to change. A ``fence``
        surrounds this fit. The result can also ``plot()`` each range against the rows removed.
        """
        from steadfit.analysis.stability import stability_of

        fit = self._data("stability").fit
        return stability_of(
            fit, remove, among=among, terms=terms, signs=signs, fence=fence, verbose=verbose
        )

    def plot(self, feature: str | None = None) -> "Figure":
        """The diagnostic plots, as one pyplot figure. The fit is drawn along the ``feature``."""
        rows = self._data("plot")
        from matplotlib import pyplot

        from steadfit.display.plots.figures import draw_all, panels

        chosen = panels(rows, feature)
        return draw_all(pyplot.figure(), chosen)

    def report(self, path: FilePath, *, stability: "bool | TableStability" = False) -> None:
        """Write one self-contained HTML page. That of a loaded model has no plots.

        ``stability`` adds what that method returned or, if True, what it returns by default.
        """
        from steadfit.display.report import page

        rows = self._model.rows if isinstance(self._model, FittedModel) else None
        section = None
        if stability:
            from steadfit.analysis.stability import report_section

            ranges = self.stability() if stability is True else stability
            section = report_section(ranges, self.formula)
        content = page(self._model.summary, rows, section).encode()
        with replacing(path) as stream:
            stream.write(content)

    def save(self, path: FilePath) -> None:
        """Write the model and its summary as JSON, for `load`. A failure leaves any old file."""
        saving.save(self._model, path)

    def __repr__(self) -> str:
        return f"<steadfit.Analysis of {self.formula!r}: {self.method}, {self.n_rows:,} rows>"

    def _predicting(self, table: Table, interval: str | None, level: float) -> NewRows:
        predictor = self._model.predictor
        predictor.check(interval, level)
        inputs, _ = predictor.inputs(table.header, has_noise=interval == "prediction")
        return NewRows(table, inputs, partial(predictor.predict, interval=interval, level=level))

    def _checking(self, table: Table, label: str | None, keep: Sequence[str]) -> NewRows:
        if (checker := self._model.checker) is None:
            raise InputError(
                "This saved model cannot check rows: it is of format version 1, or its response "
                "needs Python code. Fit the table again, and save it with this release."
            )
        header = table.header
        label = header.require(label) if label else checker.label
        label = label if label and label in header else None
        kept = kept_columns([keep] if isinstance(keep, str) else keep, header)
        columns = [*checker.inputs(header)[0], *filter(None, [label]), *kept]
        return NewRows(table, columns, partial(checker.check, label=label, keep=kept))

    def _with_errors(self, wanted: str) -> pd.DataFrame:
        if "std_error" not in (table := self._model.coefficients):
            raise InputError(
                f"{wanted} needs standard errors, and this model has none. They need the default "
                "method, and more rows than coefficients."
            )
        return table

    def _data(self, wanted: str) -> RowDiagnostics:
        if not isinstance(self._model, FittedModel):
            raise InputError(
                f"{wanted} needs the data, which a saved model does not hold. Fit the table again."
            )
        return self._model.rows


def _opened(table: Any) -> Table:
    return of_frame(table, Notation(), Progress())


def load(path: FilePath) -> Analysis:
    """Read a model that `Analysis.save` wrote, in this release or any earlier one."""
    return Analysis(loading.load(path, lambda saved: str(Printout(saved))))
