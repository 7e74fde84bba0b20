"""What the user should be told about a fit with absorbed effects."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from steadfit.core.arrays import Mask
from steadfit.core.errors import CautionWarning, SteadfitWarning, TiesWarning, counted, listed
from steadfit.effects.coefficients import to_raw_slopes
from steadfit.effects.finish.equations import MAX_STEPS, NOISIEST
from steadfit.effects.finish.solution import Solution
from steadfit.effects.panel import Panel
from steadfit.effects.preparation import Prepared
from steadfit.effects.search.start import Search
from steadfit.robust.caveats import ROWS_PER_COEFFICIENT


def remarks(prepared: Prepared, solution: Solution, effect_names: Sequence[str]) -> Iterator[str]:
    both = zip(effect_names, prepared.weighted_factors, strict=True)
    sizes = [f"{name!r} ({counted(factor.n_filled, 'level')})" for name, factor in both]
    yield f"Absorbed: {listed(sizes)}."
    if count := int(prepared.is_singleton.sum()):
        yield (
            f"{counted(count, 'singleton')}: a row that is alone in its level is fitted exactly, "
            "so it cannot be checked and says nothing about the slopes."
        )
    if count := int(np.sum(solution.equations.noise > NOISIEST)):
        yield (
            f"The noise is over {NOISIEST:g} times the scale in {counted(count, 'row')}. "
            "Check that their levels use the same units as the rest, or model the response's log."
        )
    for place, factor in zip(prepared.order, prepared.panel.factors, strict=True):
        is_lost = (2 * factor.sums(solution.taper == 0) >= factor.sizes) & (factor.sizes > 0)
        if count := int(is_lost.sum()):
            yield (
                f"Half or more of the rows were rejected in {counted(count, 'level')} of "
                f"{effect_names[place]!r}. The effect of such a level may be wrong, and so may the "
                "choice of which of its rows are outliers."
            )


def design_caveats(
    prepared: Prepared, feature_names: Sequence[str], effect_names: Sequence[str]
) -> Iterator[Warning]:
    names, panel = list(map(repr, feature_names)), prepared.panel
    if absorbed := list(compress(names, prepared.is_absorbed)):
        yield SteadfitWarning(
            f"The effects absorb: {listed(absorbed, most=20)}. Such a feature does not vary once "
            f"{listed(list(map(repr, effect_names)))} are accounted for, and has no coefficient."
        )
    if redundant := list(compress(names, ~prepared.kept & ~prepared.is_absorbed)):
        yield SteadfitWarning(
            f"Redundant columns: {listed(redundant, most=20)}. Each is a linear combination of "
            "the effects and earlier columns, and has no coefficient."
        )
    for name, (groups, _) in zip(effect_names[1:], prepared.groups, strict=True):
        if groups.max() > 0:
            yield SteadfitWarning(
                f"The levels of {effect_names[0]!r} and {name!r} fall into {groups.max() + 1:,} "
                "groups that no row connects. The slopes are not affected, but effects can be "
                "compared, or added for a prediction, only within a group."
            )
    if panel.residual_df < (ROWS_PER_COEFFICIENT - 1) * max(panel.rank, 1):
        yield SteadfitWarning(
            f"The effects and slopes leave only {counted(max(panel.residual_df, 0), 'degree')} of "
            "freedom, so little robustness is possible: a fit can pass through bad rows as easily "
            "as good ones."
        )


def fit_caveats(
    prepared: Prepared,
    search: Search | None,
    solution: Solution,
    is_outlier: Mask,
    names: tuple[Sequence[str], Sequence[str]],
) -> Iterator[Warning]:
    """``is_outlier`` is for the panel's rows, and ``names`` are the features' and the effects'."""
    panel = prepared.panel
    if solution.fit.scale == 0:
        yield TiesWarning(
            f"Exact fit: {int(100 * np.mean(~is_outlier))}% of the rows lie exactly on the fitted "
            "function, so the scale is 0 and any other row is marked as an outlier."
        )
    if search is None:
        return
    units = names[1][prepared.order[0]]
    if search.tied_share > 0.5 and solution.fit.scale:
        yield TiesWarning(
            f"The response is the same in {search.tied_share:.0%} of the pairs of rows that share "
            f"a level of {units!r}. The ties were not taken for an exact fit, and the scale "
            "reflects the other rows. For the mean, use contamination=0."
        )
    if solution.kind == "cautious" and not search.is_forced:
        yield CautionWarning(
            f"Within the levels of {units!r}, a minority of rows follows another relation than the "
            "rest, and was given little weight. Compare with caution='never'."
        )
    kept = list(compress(map(repr, names[0]), prepared.kept))
    if solution.rival is not None:
        both = np.array([solution.fit.coef[: panel.rank], solution.rival.coef[: panel.rank]])
        # The whitener's columns are in proportion to the slopes' standard errors.
        most = (np.abs(both[1] - both[0]) / np.linalg.norm(panel.whitener, axis=0)).argmax()
        own, other = (both @ to_raw_slopes(prepared))[:, prepared.kept][:, most]
        yield SteadfitWarning(
            f"Rows whose features are unusual for their level of {units!r} follow other slopes "
            f"than the rest: {kept[most]} has {own:.3g} with them, and {other:.3g} without. If "
            "those features may be wrong, use caution='always'. If the relation bends, try a log "
            "or a spline."
        )
    if lost := list(compress(kept, _rests_on_outliers(panel, solution.taper == 0))):
        yield SteadfitWarning(
            f"Half or more of the changes within {units!r} are at rejected rows in: "
            f"{listed(lost)}. Such a slope rests on few rows, and may be wrong."
        )
    if solution.overrun > 1:
        yield SteadfitWarning(
            "More rows look corrupt than contamination allows, and those left in have moved the "
            f"fit by {solution.overrun:.3g} noise scales. Raise contamination, or use 'auto'."
        )
    if not solution.fit.converged:
        from sklearn.exceptions import ConvergenceWarning

        yield ConvergenceWarning(
            f"The fit did not converge in {MAX_STEPS} steps. The coefficients are the last step's."
        )


def _rests_on_outliers(panel: Panel, is_rejected: Mask) -> Mask:
    """For each feature, whether half or more of its steps between a unit's rows are lost."""
    codes = panel.factors[0].codes
    changes = (panel.X[1:] != panel.X[:-1]) & (codes[1:] == codes[:-1])[:, None]
    lost = changes[is_rejected[1:] | is_rejected[:-1]].sum(axis=0)
    return np.asarray(2 * lost >= np.maximum(changes.sum(axis=0), 1))
