"""One module for each method. It turns a design and options into an `Outcome`."""

from collections.abc import Callable, Mapping
from typing import Any

from steadfit.design.matrix import Design
from steadfit.methods import robust, shrinkage, sos
from steadfit.methods.outcome import Outcome

METHODS: dict[str, Callable[[Design, Mapping[str, Any]], Outcome]] = {
    "robust": robust.fit,
    "sos": sos.fit,
    "shrinkage": shrinkage.fit,
}
