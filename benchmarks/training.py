"""Train networks of the shapes that projects use, on the data sets that come with scikit-learn."""

from itertools import pairwise

import numpy as np
import torch
from sklearn import datasets
from torch import nn

import flatnet

RECIPES = [  # The data, the hidden widths, and what follows each hidden layer.
    ("iris", (8,), "relu"),
    ("iris", (10, 10), "tanh"),
    ("wine", (20, 10), "relu"),
    ("wine", (25,), "sigmoid"),
    ("wine", (24, 24), "leaky_relu"),
    ("wine", (100,), "relu"),
    ("breast_cancer", (16, 8), "relu"),
    ("breast_cancer", (30, 30), "tanh"),
    ("breast_cancer", (40, 20), "layer_norm relu"),
    ("diabetes", (64, 64), "relu"),
    ("diabetes", (50,) * 6, "relu"),
    ("diabetes", (64, 64), "tanh"),
    ("diabetes", (20, 20, 20), "elu"),
    ("digits", (32,), "relu"),
    ("digits", (128, 64), "relu"),
    ("digits", (256, 128, 128), "elu"),
]
_MODULES = {"relu": nn.ReLU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid, "leaky_relu": nn.LeakyReLU, "elu": nn.ELU}
_STEPS = 400


def _operations(module):
    match module:
        case nn.Linear():
            return [flatnet.Dense(module.weight.detach().numpy(), module.bias.detach().numpy())]
        case nn.LayerNorm():
            gain, offset = module.weight.detach().numpy(), module.bias.detach().numpy()
            return [flatnet.Normalize("layer_norm", module.eps), flatnet.Scale(gain), flatnet.Shift(offset)]
    return [name for name, kind in _MODULES.items() if isinstance(module, kind)]


@torch.enable_grad()
def trained(data, hidden, style):
    """Return a network that standardises its own inputs, and the raw rows that it was trained on."""
    rows, targets = getattr(datasets, f"load_{data}")(return_X_y=True)
    is_classifier, mean, deviation = data != "diabetes", rows.mean(axis=0), rows.std(axis=0) + 1e-3 * rows.std()
    torch.manual_seed(0)
    model = nn.Sequential()
    for inputs, width in pairwise([rows.shape[1], *hidden]):
        model.append(nn.Linear(inputs, width))
        model.extend(nn.LayerNorm(width) if name == "layer_norm" else _MODULES[name]() for name in style.split())
    model.append(nn.Linear(hidden[-1], int(targets.max()) + 1 if is_classifier else 1))
    x, optimiser = torch.tensor((rows - mean) / deviation).float(), torch.optim.Adam(model.parameters(), 3e-3)
    y = torch.tensor(targets) if is_classifier else torch.tensor(targets / targets.std()).float()[:, None]
    for chosen in torch.randint(len(x), (_STEPS, 64)):
        optimiser.zero_grad()
        (nn.functional.cross_entropy if is_classifier else nn.functional.mse_loss)(
            model(x[chosen]), y[chosen]
        ).backward()
        optimiser.step()
    operations = [each for module in model for each in _operations(module)]
    steps = [flatnet.Shift(-mean), flatnet.Scale(1 / deviation)]
    return flatnet.Network.from_operations([*steps, *operations, *["softmax"] * is_classifier]), np.asarray(rows)
