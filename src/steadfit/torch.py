"""Zhu and Zhou's two ideas for a neural network. Needs the extra ``torch``.

Zhu and Zhou (2021), "Taming heavy-tailed features by shrinkage", AISTATS.
"""

from collections.abc import Sequence
from typing import Literal

from steadfit.core.errors import InputError
from steadfit.core.validation import as_number, check_choice, check_flip_probability

try:
    import torch
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "steadfit.torch needs PyTorch. Install it with: pip install torch", name="torch"
    ) from error

__all__ = ["L4Shrinkage", "NoisyLabelLoss"]


class L4Shrinkage(torch.nn.Module):
    """Pull activations into an l4 ball: ``x * min(1, threshold / ||x||_4)``, (6) in [1]_.

    It has no parameters, and acts in evaluation as it does in training.

    Parameters
    ----------
    threshold : float
        The ball's radius, in the units of the activations.
    per : {"row", "batch"}, default="row"
        "row" takes the norm of each sample, over all dimensions but the first, as the paper
        defines it. A one-dimensional input is one sample. "batch" takes one norm of the whole
        input, as its authors ran it. A sample's output then depends on the others in its batch
        and on their number, so evaluate in batches of the size that you trained with.

    References
    ----------
    .. [1] Zhu and Zhou (2021), "Taming heavy-tailed features by shrinkage", AISTATS.
    """

    def __init__(self, threshold: float, *, per: Literal["row", "batch"] = "row") -> None:
        super().__init__()
        if not (radius := as_number(threshold)) > 0:
            raise InputError(f"threshold must be a positive number, got {threshold!r}.")
        self.threshold, self.per = radius, check_choice("per", per, ("row", "batch"))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not x.is_floating_point():
            raise InputError(f"L4Shrinkage needs a floating-point tensor, got {x.dtype}.")
        if x.numel() == 0 or self.threshold == float("inf"):
            return x
        # No length is read as a number, which a trace would keep for batches of every size.
        wide = _widened(x)
        rows = wide.flatten(1) if self.per == "row" and x.ndim > 1 else wide.reshape(1, -1)
        # Fourth powers overflow early, so they are taken in units of the peak. The result does not
        # depend on that unit, which therefore needs no gradient.
        unit = rows.detach().abs().amax(dim=1, keepdim=True).clamp_min(self.threshold)
        scaled = rows / unit
        powers = scaled.square().square().sum(dim=1, keepdim=True)
        is_long = powers > (self.threshold / unit) ** 4
        # The root's slope is infinite at zero, and would spoil even the branch that is not taken.
        norms = torch.where(is_long, powers, 1.0) ** 0.25
        shrunk = torch.where(is_long, scaled * (self.threshold / norms), rows)
        return shrunk.reshape_as(x).to(x.dtype)

    def extra_repr(self) -> str:
        return f"threshold={self.threshold}, per={self.per!r}"


class NoisyLabelLoss(torch.nn.Module):
    """The cross-entropy of two classes, corrected for labels that are flipped at random.

    It is the weighted likelihood (9) in [1]_: the logistic loss of the pseudo-label
    ``(z - p0) / (1 - p0 - p1)``. Its expectation over the flips is the loss on the true label.
    It can be negative, and a network that memorises its labels can lower it without bound, so
    stop early or regularise.

    Call it with ``(logits, labels)``. The labels are 0 or 1. The logits have the labels' shape,
    as for ``BCEWithLogitsLoss``, or shape (n, 1); or they have a column for each class, as for
    ``CrossEntropyLoss``. Do not give one-hot labels: they have the logits' shape, so each column
    would be a question of its own. The loss of half-precision logits is in single precision.

    Parameters
    ----------
    flip_probability : float or (p0, p1)
        The probability that a true 0 is recorded as 1, and a true 1 as 0. One number serves for
        both. They must sum to less than 1.
    reduction : {"mean", "sum", "none"}, default="mean"
        How the losses of the labels are combined, as in PyTorch's own losses.

    References
    ----------
    .. [1] Zhu and Zhou (2021), "Taming heavy-tailed features by shrinkage", AISTATS.
    """

    def __init__(
        self,
        flip_probability: float | Sequence[float],
        *,
        reduction: Literal["mean", "sum", "none"] = "mean",
    ) -> None:
        super().__init__()
        self.flip_probability = check_flip_probability(flip_probability)
        self.reduction = check_choice("reduction", reduction, ("mean", "sum", "none"))

    def forward(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        log_odds = _log_odds(_widened(logits), labels)
        labels = labels.to(log_odds.dtype)
        is_label = (labels >= 0) & (labels <= 1)
        if labels.device.type == "cpu" and not torch.compiler.is_compiling() and not is_label.all():
            raise InputError(f"labels must be 0 or 1, got {labels[~is_label][0].item():g}.")
        first, second = self.flip_probability
        # Elsewhere, looking at the labels would stall the device. A bad one gives NaN instead.
        targets = torch.where(is_label, (labels - first) / (1 - first - second), torch.nan)
        losses = (1 - targets) * log_odds - torch.nn.functional.logsigmoid(log_odds)
        if self.reduction == "none":
            return losses
        return losses.mean() if self.reduction == "mean" else losses.sum()

    def extra_repr(self) -> str:
        return f"flip_probability={self.flip_probability}, reduction={self.reduction!r}"


def _widened(x: torch.Tensor) -> torch.Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _log_odds(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    if logits.shape == labels.shape:
        return logits
    if logits.ndim > 1 and logits.shape[:1] + logits.shape[2:] == labels.shape:
        if logits.shape[1] == 1:
            return logits[:, 0]
        if logits.shape[1] == 2:
            return logits[:, 1] - logits[:, 0]
    raise InputError(
        f"NoisyLabelLoss is for two classes. Logits of shape {tuple(logits.shape)} do not match "
        f"labels of shape {tuple(labels.shape)}: give one logit for each label, or two."
    )
