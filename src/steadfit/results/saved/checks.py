"""Reading the part of a saved model that judges new rows."""

from typing import Any

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.diagnostics.leverage import Scatter
from steadfit.formula.expressions import columns_in
from steadfit.formula.response import Response
from steadfit.model.checking import Checker
from steadfit.model.inspection import N_QUANTILES, Inspector
from steadfit.model.predictor import Predictor
from steadfit.model.residuals import DEVIANCE_FAMILIES, Deviance, ResidualRule, Scaled
from steadfit.results.saved import encodings, valid


def checker(saved: Any, predictor: Predictor, scale: float | None) -> Checker | None:
    if saved is None:
        return None
    measures, quantiles = {}, {}
    for one in valid.typed(saved["measures"], list):
        measure = encodings.one_column(one["expression"], predictor.encoding.inputs)
        (name,) = columns_in(measure)
        measures[name], quantiles[name] = measure, _quantiles(one["quantiles"])
    inspector = Inspector(
        predictor, scale, measures, _scatter(saved["scatter"], len(measures)), quantiles
    )
    response, own = _response(saved["response"]), saved["response"]["quantiles"]
    valid.require(own is None or len(columns_in(response.expression)) == 1, "the response")
    return Checker(
        response,
        _rule(saved["rule"]),
        inspector,
        None if own is None else _quantiles(own),
        valid.text_or_none(saved["label_column"]),
    )


def _response(saved: Any) -> Response:
    inputs, classes, trials = encodings.kinds(saved["inputs"]), saved["classes"], saved["trials"]
    return Response(
        valid.typed(saved["name"], str),
        valid.typed(saved["column"], str),
        inputs,
        encodings.one_column(saved["expression"], inputs),
        None if classes is None else tuple(valid.typed(one, str) for one in classes),
        None if trials is None else encodings.one_column(trials, inputs),
    )


def _rule(saved: Any) -> ResidualRule:
    match valid.choice(saved["type"], ("scaled", "deviance", "quantile")):
        case "scaled":
            scale, rounding = valid.array([saved["scale"], saved["rounding"]], 2)
            valid.require(min(scale, rounding) >= 0, "the scale")
            return Scaled(float(scale), float(rounding))
        case "deviance":
            spread = float(valid.array(saved["spread"], positive=True))
            return Deviance(valid.choice(saved["family"], DEVIANCE_FAMILIES), spread)
    from steadfit.robust_glm.judge import Judge

    return Judge.from_dict(saved["law"])


def _scatter(saved: Any, width: int) -> Scatter:
    varied = np.array([valid.typed(one, bool) for one in saved["varied"]], dtype=bool)
    valid.require(len(varied) == width, "the scatter's width")
    rank, whitener = int(varied.sum()), saved["whitener"]
    return Scatter(
        valid.array(saved["center"], width),
        valid.array(saved["unit"], width, positive=True),
        varied,
        valid.array(saved["mean"], rank),
        None if whitener is None else valid.array(whitener, len(whitener), rank),
    )


def _quantiles(saved: Any) -> Floats:
    valid.require(0 < len(saved) <= N_QUANTILES, "a list of quantiles")
    return valid.array(saved, len(saved))
