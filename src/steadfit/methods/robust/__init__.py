"""The default method: linear, or by its options a GLM or a panel, and always with inference."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from steadfit.design.matrix import Design
from steadfit.methods.fitted import Fit
from steadfit.methods.options import without
from steadfit.methods.responses import require_measurements, with_advice
from steadfit.methods.robust import linear

# From this many dummies in one term, absorbing them saves seconds.
MANY_LEVELS = 500


def fit(design: Design, options: Mapping[str, Any]) -> Fit:
    if options.get("family", "gaussian") != "gaussian":
        from steadfit.methods.robust import glm

        return glm.fit(design, options)
    require_measurements(design)
    result = _absorbing_fit(design, without(options, "family")) or linear.fit(design, options)
    return result if "family" in options else with_advice(result)


def _absorbing_fit(design: Design, options: Mapping[str, Any]) -> Fit | None:
    if design.encoding.absorbed:
        from steadfit.methods.robust import panel

        return panel.fit(design, options)
    ((term, width),) = Counter(one.term for one in design.encoding.features).most_common(1)
    if width < MANY_LEVELS or not design.parts.is_held:
        return None
    from steadfit.methods.robust import many_levels

    return many_levels.fit(design, options, term)
