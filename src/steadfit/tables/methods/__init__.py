"""One module for each method. It turns a design and options into an `Outcome`."""

from collections.abc import Callable, Mapping
from typing import Any

from steadfit.tables.design import Design
from steadfit.tables.methods import robust, shrinkage, sos
from steadfit.tables.methods.outcome import Outcome

METHODS: dict[str, Callable[[Design, Mapping[str, Any]], Outcome]] = {
    "robust": robust.fit,
    "sos": sos.fit,
    "shrinkage": shrinkage.fit,
}
