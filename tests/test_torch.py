import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch.testing import assert_close

from steadfit.torch import L4Shrinkage, NoisyLabelLoss

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
HALVES = [torch.float16, torch.bfloat16]


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def labels(n):
    return torch.arange(n) % 2


@pytest.mark.parametrize(("per", "dims"), [("row", (1, 2)), ("batch", (0, 1, 2))])
def test_the_layer_follows_its_formula(per, dims):
    x = normal(20, 3, 2)
    factors = (1.7 / torch.linalg.vector_norm(x, 4, dims, keepdim=True)).clamp(max=1)
    assert factors.min() < 1
    assert_close(L4Shrinkage(1.7, per=per)(x), x * factors)


@pytest.mark.parametrize("per", ["row", "batch"])
def test_the_layers_gradients(per):
    x = normal(6, 4) * torch.tensor([0, 0.1, 1, 1, 3, 30])[:, None]
    assert torch.autograd.gradcheck(L4Shrinkage(1.5, per=per), x.requires_grad_())
    assert torch.autograd.gradgradcheck(L4Shrinkage(1.5, per=per), x)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [*HALVES, torch.float32])
@pytest.mark.parametrize("per", ["row", "batch"])
@pytest.mark.parametrize("size", [0, 1e-4, 1, 1e4])
def test_the_layer_in_low_precision(device, dtype, per, size):
    layer, x = L4Shrinkage(2.0, per=per), (size * normal(8, 16)).to(device, dtype)
    results = []
    for leaf in (x.clone().requires_grad_(), x.double().requires_grad_()):
        (shrunk := layer(leaf)).sum().backward()
        results.append((shrunk, leaf.grad))
    assert_close(results[0], [exact.to(dtype) for exact in results[1]])


def test_the_layer_survives_the_largest_numbers():
    assert_close(L4Shrinkage(2.0)(torch.tensor([[3e38, 0]])), torch.tensor([[2.0, 0]]))


def test_without_flips_the_loss_is_the_cross_entropy():
    logits, classes, loss = normal(10, 2), labels(10), NoisyLabelLoss(0.0)
    assert_close(loss(logits, classes), cross_entropy(logits, classes))
    expected = binary_cross_entropy_with_logits(logits[:, 0], classes.double())
    assert_close(loss(logits[:, 0], classes), expected)
    assert_close(loss(logits[:, :1], classes.bool()), expected)
    assert_close(NoisyLabelLoss(0.0, reduction="sum")(logits[:, 0], classes), 10 * expected)


def test_the_expected_loss_is_that_of_the_true_label():
    logits, classes, loss = normal(10), labels(10), NoisyLabelLoss((0.125, 0.25), reduction="none")
    flip = torch.where(classes == 0, 0.125, 0.25)
    expected = (1 - flip) * loss(logits, classes) + flip * loss(logits, 1 - classes)
    clean = binary_cross_entropy_with_logits(logits, classes.double(), reduction="none")
    assert_close(expected, clean)


@pytest.mark.parametrize("logits", [normal(6), normal(6, 2), 0 * normal(6)])
def test_the_losss_gradients(logits):
    loss = NoisyLabelLoss(0.2)
    assert torch.autograd.gradcheck(lambda x: loss(x, labels(6)), logits.requires_grad_())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", HALVES)
def test_the_loss_in_half_precision(device, dtype):
    logits = torch.tensor([0, 0, 6e4, -6e4], dtype=dtype, device=device, requires_grad=True)
    (loss := NoisyLabelLoss(0.25)(logits, labels(4).to(device))).backward()
    assert loss.isfinite()
    assert_close(logits.grad.float().cpu(), torch.tensor([1, -1, 1.5, -1.5]) / 4)


def test_nothing_is_moved_off_the_inputs_device():
    logits = L4Shrinkage(2.0)(torch.empty(4, 2, device="meta"))
    assert NoisyLabelLoss(0.1)(logits, labels(4).to("meta")).device.type == "meta"


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: L4Shrinkage(0), "threshold must be a positive"),
        (lambda: L4Shrinkage(1, per="column"), "per must be"),
        (lambda: L4Shrinkage(1)(labels(4)), "floating-point"),
        (lambda: NoisyLabelLoss(0.5), "sum to less than 1"),
        (lambda: NoisyLabelLoss(0.1, reduction="max"), "reduction must be"),
        (lambda: NoisyLabelLoss(0.1)(normal(4, 3), labels(4)), "two classes"),
        (lambda: NoisyLabelLoss(0.1)(normal(4), 9 * labels(4)), "0 or 1, got 9"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit.trace")
@pytest.mark.parametrize("per", ["row", "batch"])
def test_a_traced_layer_takes_batches_of_any_size(per):
    layer, x = L4Shrinkage(1.0, per=per), 3 * normal(8, 2, 3)
    traced = torch.jit.trace(layer, x[:4])
    for size in (1, 3, 8):
        assert_close(traced(x[:size]), layer(x[:size]))
