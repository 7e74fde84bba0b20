"""Table 1 of Zhu and Zhou (2021): a shrinkage layer in a CNN, on MNIST's 4s and 9s.

Two training labels in five are flipped, and a share of the training pixels is set to white anew
in each epoch. The test images and labels are clean. The network is smaller than the authors', which
has 32 and 64 channels and 1,000 units, and it learns faster than at their rate of 1e-5.
"""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from shrinkage_draws import argument_parser, collect, plot_errors, print_errors
from torch import nn

from steadfit.torch import L4Shrinkage, NoisyLabelLoss

FLIP_PROBABILITY, THRESHOLD, BATCH_SIZE, EPOCHS = 0.4, 2.0, 117, 13
LAYERS = {
    "plain": nn.Identity(),
    "per row": L4Shrinkage(THRESHOLD),
    "per batch": L4Shrinkage(THRESHOLD, per="batch"),
}


def read_digits(path):
    """The images, from 0 to 1, and whether each is a 9: for training, then for testing."""
    with np.load(path) as file:
        for part in ("train", "test"):
            images, digits = file[f"x_{part}"], file[f"y_{part}"]
            kept = np.isin(digits, [4, 9])
            yield (
                torch.tensor(images[kept, None] / np.float32(255)),
                torch.tensor(digits[kept] == 9),
            )


def network(layer):
    def block(inputs, outputs):
        return nn.Conv2d(inputs, outputs, 5), nn.MaxPool2d(2), nn.ReLU()

    hidden = nn.Flatten(), nn.Dropout(0.5), nn.Linear(16 * 4 * 4, 128), nn.ReLU()
    model = nn.Sequential(*block(1, 8), *block(8, 16), *hidden, layer, nn.Linear(128, 2))
    return model.to(memory_format=torch.channels_last)  # Pooling is much quicker on a CPU.


def train(model, images, is_nine, salt):
    labels = is_nine ^ (torch.rand(len(is_nine)) < FLIP_PROBABILITY)
    optimizer, loss = torch.optim.Adam(model.parameters(), 3e-4), NoisyLabelLoss(FLIP_PROBABILITY)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(images)).split(BATCH_SIZE):
            batch = images[rows]
            batch[torch.rand(batch.shape) < salt] = 1
            optimizer.zero_grad()
            loss(model(batch), labels[rows]).backward()
            optimizer.step()


@torch.no_grad()
def percent_wrong(model, images, is_nine):
    model.eval()
    batches = images.tensor_split(len(images) // BATCH_SIZE)  # As large as in training.
    guesses = torch.cat([model(batch).argmax(dim=1) for batch in batches])
    return 100 * (guesses != is_nine).double().mean().item()


def measure(training, test, salt, seed):
    errors = {}
    for name, layer in LAYERS.items():
        torch.manual_seed(seed)  # All three get the same start, flips, batches and salt.
        model = network(layer)
        train(model, *training, salt)
        errors[name] = percent_wrong(model, *test)
    return errors


def main():
    parser = argument_parser(__doc__, draws=3)
    parser.add_argument("data", type=Path, help="an .npz of x_train, y_train, x_test and y_test")
    parser.add_argument("--salt", nargs="+", type=float, default=[0.0, 0.2, 0.4, 0.6])
    options = parser.parse_args()
    cases = [{"salt": salt} for salt in options.salt]
    on_digits = partial(measure, *read_digits(options.data))
    table = collect(on_digits, cases, options.draws, options.record)
    print_errors("Test error in percent (standard error)", table, ["salt"], list(LAYERS))
    plot_errors("shrinkage-mnist.png", table, [], "salt", LAYERS, "test error, %", is_log=False)


if __name__ == "__main__":
    main()
