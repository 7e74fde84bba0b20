"""Cross-validation over the two thresholds and the penalty.

Candidates are scored on raw features and unclipped responses, which is what they will meet in use.
A candidate scored against its own clipped response would be rewarded for clipping.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from steadfit.core.arrays import Floats
from steadfit.core.progress import Progress
from steadfit.glm.solver import Status
from steadfit.shrinkage.fitting import Fitter, Options
from steadfit.shrinkage.harm import has_light_tails
from steadfit.shrinkage.operators import Norm
from steadfit.shrinkage.responses import Response, ValidationLoss
from steadfit.shrinkage.sample import Sample
from steadfit.shrinkage.tuning import grid
from steadfit.shrinkage.tuning.folds import Fold
from steadfit.shrinkage.tuning.settings import Request, Setting

_FURTHER_ALPHAS = 6
_MOST_EXTENSIONS = 15
_LAST_STRETCH = 3
# On less data, the time goes to the interpreter, whose lock lets only one thread run.
_CELLS_FOR_THREADS = 2_000_000


@dataclass(frozen=True)
class Search:
    """``losses`` has each candidate's mean held-out loss in each fold.

    ``unbounded`` is the candidates that had no minimum in some fold, and were scored with a ridge.
    ``path`` is those with the best one's thresholds, from the heaviest penalty down.
    """

    losses: dict[Setting, Floats]
    unbounded: set[Setting]
    fold_weights: Floats
    path: list[Setting]
    best: Setting

    def table(self) -> dict[str, Any]:
        """One entry for each candidate under each key, as ``pandas.DataFrame`` takes it."""
        losses = np.array(list(self.losses.values()))
        fields = {
            name: np.array([vars(one)[name] for one in self.losses]) for name in vars(self.best)
        }
        by_fold = {f"split{fold}_loss": column for fold, column in enumerate(losses.T)}
        fields["unbounded"] = np.array([one in self.unbounded for one in self.losses])
        return {**fields, "mean_loss": losses @ self.fold_weights, **by_fold}


def search(
    response: Response,
    response_of: Callable[[Sample], Response],
    folds: list[Fold],
    options: Options,
    request: Request,
    *,
    n_jobs: int | None,
    progress: Progress,
) -> Search:
    """Try every pair of thresholds along a path of penalties, which grows while its end is best."""
    sample = response.sample
    with progress.stage("Choosing candidates"):
        scorer = _Scorer(response, response_of, folds, options, request, n_jobs, progress)
        if request.alphas is not None:
            alphas, unpenalised = sorted(set(request.alphas), reverse=True), []
        else:
            alphas = grid.first_alphas(response, options, request)
            unpenalised = [0.0] if sample.count > sample.n_features else []
    scorer.score(alphas + unpenalised)
    for _ in range(_MOST_EXTENSIONS if request.alphas is None and len(alphas) > 1 else 0):
        least = scorer.means(alphas).min(axis=0)
        # The losses are on the scale of a log-likelihood, so a gain under 1 / 2n is no evidence.
        if least[-_LAST_STRETCH:].min() > least[:-_LAST_STRETCH].min() - 0.5 / sample.count:
            break
        further = grid.further_alphas(alphas, _FURTHER_ALPHAS)
        scorer.score(further)
        alphas += further
    alphas += unpenalised
    means = scorer.means(alphas)
    pair, place = np.argwhere(means <= means.min() * (1 + 1e-9))[0]  # Rounding breaks no tie.
    # The first pair shrinks nothing. If it does best without a penalty, it is maximum likelihood,
    # which suits light tails and should not be unseated there by a chance gain.
    if alphas[means[0].argmin()] == 0 and not request.states_a_threshold:
        plain, best = scorer.settings(0.0)[0], scorer.settings(alphas[place])[pair]
        if scorer.is_close(plain, best) and has_light_tails(response, options):
            pair, place = 0, -1
    path = [scorer.settings(alpha)[pair] for alpha in alphas]
    return Search(scorer.losses, scorer.unbounded, scorer.fold_weights, path, path[place])


class _Scorer:
    """Scores candidates, with one design for each fold and feature threshold."""

    def __init__(
        self,
        response: Response,
        response_of: Callable[[Sample], Response],
        folds: list[Fold],
        options: Options,
        request: Request,
        n_jobs: int | None,
        progress: Progress,
    ) -> None:
        self._response, self._response_of, self._folds = response, response_of, folds
        self._options, self._request, self._progress = options, request, progress
        self._loss = response.validation_loss()
        workers = "threads" if response.sample.X.size >= _CELLS_FOR_THREADS else "processes"
        self._parallel = Parallel(n_jobs, prefer=workers, return_as="generator")
        self._pairs: dict[Norm, list[tuple[float, float]]] = {}
        self.losses: dict[Setting, Floats] = {}
        self.unbounded: set[Setting] = set()
        sizes = np.array([response.sample.repeats @ fold.held_out for fold in folds])
        self.fold_weights = sizes / sizes.sum()

    def settings(self, alpha: float) -> list[Setting]:
        norm = self._request.norm_at(alpha)
        if norm not in self._pairs:
            self._pairs[norm] = grid.threshold_pairs(self._response, self._request, norm)
        return [Setting(float(alpha), norm, *pair) for pair in self._pairs[norm]]

    def means(self, alphas: list[float]) -> Floats:
        """The mean losses, of shape (n_pairs, n_alphas), with infinity for the ineligible.

        An unbounded candidate is eligible only if all are. It owes its score to the rescuing ridge,
        and on all rows it may have a minimum, far away, and get no such help.
        """
        table = [self.settings(alpha) for alpha in alphas]
        means = np.array([[self.losses[one] for one in line] for line in table]) @ self.fold_weights
        is_unbounded = np.array([[one in self.unbounded for one in line] for line in table])
        return (means if is_unbounded.all() else np.where(is_unbounded, np.inf, means)).T

    def is_close(self, rival: Setting, best: Setting) -> bool:
        """Whether another candidate loses by less than twice the standard error over the folds."""
        gaps = self.losses[rival] - self.losses[best]
        if rival == best or rival in self.unbounded or len(gaps) < 2:
            return False
        return bool(gaps @ self.fold_weights < 2 * gaps.std(ddof=1) / np.sqrt(len(gaps)))

    def score(self, alphas: list[float]) -> None:
        designs: dict[tuple[Norm, float], dict[float, list[Setting]]] = {}
        for setting in dict.fromkeys(one for alpha in alphas for one in self.settings(alpha)):
            paths = designs.setdefault((setting.norm, setting.feature_threshold), {})
            paths.setdefault(setting.response_threshold, []).append(setting)
            self.losses[setting] = np.empty(len(self._folds))
        results = self._parallel(self._tasks([list(paths.values()) for paths in designs.values()]))
        folds = [fold for fold in range(len(self._folds)) for _ in designs]
        for fold, scores in zip(self._progress.steps(folds, "Validating"), results, strict=True):
            for setting, loss, status in scores:
                self.losses[setting][fold] = loss
                if status is Status.RUNAWAY:
                    self.unbounded.add(setting)

    def _tasks(self, designs: list[list[list[Setting]]]) -> Iterator[Any]:
        """Lazily, so that only the folds in progress hold their rows' vectors."""
        sample = self._response.sample
        for fold in self._folds:
            training = self._response_of(sample.where(fold.training))
            held_out = sample.where(fold.held_out)
            for paths in designs:
                yield delayed(_score_design)(training, held_out, self._options, self._loss, paths)


def _score_design(
    training: Response,
    held_out: Sample,
    options: Options,
    loss: ValidationLoss,
    paths: list[list[Setting]],
) -> list[tuple[Setting, float, Status]]:
    first, scores = paths[0][0], []
    fitter = Fitter(training, options, first.norm, first.feature_threshold)
    for path in paths:
        trials = fitter.trials(path[0].response_threshold, [setting.alpha for setting in path])
        for setting in path:
            fit, products = next(trials)
            eta = held_out.own(products, fit.intercept)
            del products
            scores.append((setting, float(held_out.weight @ loss(held_out.y, eta)), fit.status))
        del trials  # With its solver, before the next is made.
    return scores
