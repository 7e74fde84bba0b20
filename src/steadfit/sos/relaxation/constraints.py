"""The reduced relaxations of Algorithms 5.2 and 5.11 of Klivans, Kothari and Meka (2018).

docs/sum-of-squares-proofs.md derives them. Polynomials in the fit ``l`` are made homogeneous with
``u = (1, l)``, so that row i's residual is ``a_i' u``. The variable ``s`` stands for the trimmed
loss, and counts as degree 2.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from steadfit.core.arrays import Floats
from steadfit.sos.relaxation.forms import Forms, forms, monomials
from steadfit.sos.relaxation.program import Cone, Guess, Program, RowPart
from steadfit.sos.relaxation.trimmed import kept_weights

# The shared variables are weights on one layer of nodes for each power of s, at these values of s.
LAYERS = (0.0, 1.0, -1.0, 0.5)
CUTOFF_RISE, CUTOFF_GROWTH = 1.2, 3.0


def lowered(form: Floats, share: Floats, row_error: Floats, rounding: float) -> Floats:
    """From a ``form`` below some computed rows' squared loss, one below the exact rows' loss.

    If ``a`` is within ``e`` of ``b``, then ``<a, u>^2 >= (1 - e) <b, u>^2 - e |u|^2``. The
    ``rounding`` is that of the form itself.
    """
    error = min(float(np.sqrt(share @ np.square(row_error))), 1.0)
    return (1 - error) * form - (error + rounding) * np.eye(len(form))


@dataclass(frozen=True)
class Relaxation:
    """Minimise ``E[s ** (order / 2)]``, keeping ``kept_share`` of the rows.

    ``rows`` (n_rows, 1 + n_coefficients) holds each ``a_i``, to within ``row_error`` in length.
    The loss is theirs plus ``u' fixed_form u``, that of any rows that cannot be dropped.
    A fit is allowed if ``u' ball u >= 0``, or always if there is no ``ball``. A ``region`` is a
    form of the same kind that is not imposed on each row, which is cheaper.
    """

    rows: Floats
    row_error: Floats
    share: Floats
    kept_share: float
    fixed_form: Floats
    order: int
    is_absolute: bool
    ball: Floats | None
    region: Floats | None

    @property
    def forms(self) -> Forms:
        return forms(self.rows.shape[1], self.order)

    @property
    def test_forms(self) -> Forms:
        """The polynomials ``f`` for which ``E[s f]`` is tied to the rows' losses."""
        return forms(self.rows.shape[1], self.order - 2)

    def fit_cones(self, *, with_region: bool) -> list[Cone]:
        """The conditions for weights on the nodes to be a pseudo-distribution on allowed fits."""
        nodes = self.forms.nodes
        moments = Cone("shared", monomials(nodes, self.order // 2), np.ones(len(nodes)))
        regions = self._within(self.region if with_region else None, nodes)
        return [moments, *self._within(self.ball, nodes), *regions]

    def fixed_loss(self, nodes: Floats) -> Floats:
        return np.asarray(((nodes @ self.fixed_form) * nodes).sum(axis=1))

    def _within(self, form: Floats | None, nodes: Floats) -> list[Cone]:
        """The localising matrix of ``u' form u >= 0``, if there is a form."""
        if form is None:
            return []
        room = np.einsum("pa,ab,pb->p", nodes, form, nodes)
        return [Cone("shared", monomials(nodes, self.order // 2 - 1), room)]

    @cached_property
    def program(self) -> Program:
        layers = [forms(self.rows.shape[1], degree) for degree in range(self.order, -1, -2)]
        nodes = np.vstack([layer.nodes for layer in layers])
        s = np.repeat(LAYERS[: len(layers)], [len(layer.nodes) for layer in layers])

        def with_s(degree: int, nodes: Floats = nodes, s: Floats = s) -> Floats:
            powers = range(degree // 2 + 1)
            return np.hstack([s[:, None] ** j * monomials(nodes, degree - 2 * j) for j in powers])

        half = self.order // 2
        cones = [Cone("shared", with_s(half), np.ones(len(s))), *self._within(self.region, nodes)]
        if self.order != 4:  # At order 4, the rows' cones imply it.
            cones.append(Cone("shared", with_s(half - 1), s))
        marginal = self.forms.interpolation(nodes).T
        equations = [
            -self.kept_share * marginal,
            (self.fixed_loss(nodes) - s) * monomials(nodes, self.order - 2).T,
            nodes[:, 0] ** self.order,
        ]
        shared_equations = np.vstack(equations)
        target = np.append(np.zeros(len(shared_equations) - 1), 1.0)
        from_moments = np.linalg.inv(with_s(self.order)).T.astype(np.float64)
        rows = self._absolute_rows(marginal) if self.is_absolute else self._squared_rows(marginal)
        spread = 1 - nodes[:, 0] ** self.order
        misfit = np.abs(self.rows[:, 0])
        kept = kept_weights(misfit, self.share, self.kept_share) / self.share
        loss = (kept * self.share) @ misfit**2 + self.fixed_form[0, 0]
        at_center = with_s(self.order, np.eye(1, nodes.shape[1]), np.array([loss]))[0]
        guess = Guess(
            from_moments @ at_center, kept, self._prices(loss, misfit[kept > 0].max(initial=0))
        )
        return Program(s**half, cones, shared_equations, target, from_moments, rows, spread, guess)

    def _prices(self, loss: float, cutoff: float) -> Floats:
        """Rough multipliers for squared loss, if ``l = 0`` is optimal.

        They price a row's loss at ``mu``, and keeping it at ``mu`` times a cutoff that grows with
        ``l`` as the residuals do.
        """
        half, first = self.order // 2, self.forms.nodes[:, 0] ** 2
        mu = half * loss ** (half - 1)  # Times |u| ** (order - 2), which is 1 at every node.
        keeping = mu * (CUTOFF_RISE * cutoff**2 * first + CUTOFF_GROWTH * (1 - first))
        return np.concatenate([keeping, -mu * self.test_forms.inverse.sum(axis=1), [0.0]])

    def _weight_cones(self, padding: int = 0) -> list[Cone]:
        """``w_i >= 0`` and ``1 - w_i >= 0``. A row's last ``padding`` variables take no part."""
        return [
            Cone(
                on,
                np.pad(cone.basis, [(0, padding), (0, 0)]),
                np.pad(cone.multiplier, (0, padding)),
            )
            for on in ("kept", "dropped")
            for cone in self.fit_cones(with_region=False)
        ]

    def _squared_rows(self, marginal: Floats) -> RowPart:
        nodes = self.forms.nodes
        return RowPart(
            cones=self._weight_cones(),
            share=self.share,
            marginal=marginal,
            n_summed=len(nodes),
            tests=monomials(nodes, self.order - 2),
            loss=np.square(self.rows @ nodes.T),
            size=1 + np.square(self.rows).mean(axis=1),
            from_moments=self.forms.inverse.T,
        )

    def _absolute_rows(self, marginal: Floats) -> RowPart:
        """Each row also has the moments of ``tau_i``, with ``tau_i >= +-w_i r_i``."""
        nodes, tau_nodes = self.forms.nodes, self.test_forms.nodes
        both, ones = np.vstack([nodes, tau_nodes]), np.ones((len(self.rows), len(tau_nodes)))
        residuals = nodes[:, 0] * (self.rows @ nodes.T)
        basis = monomials(both, self.order // 2 - 1)
        envelopes = [Cone("kept", basis, np.hstack([sign * residuals, ones])) for sign in (1, -1)]
        weights = self._weight_cones(len(tau_nodes))
        return RowPart(
            cones=[*weights[: len(weights) // 2], *envelopes, *weights[len(weights) // 2 :]],
            share=self.share,
            marginal=np.pad(marginal, [(0, len(tau_nodes)), (0, 0)]),
            n_summed=len(nodes),
            tests=monomials(both, self.order - 2),
            loss=np.hstack([np.zeros_like(residuals), ones]),
            size=np.ones(len(self.rows)),
            from_moments=block_diag(self.forms.inverse.T, self.test_forms.inverse.T),
        )
