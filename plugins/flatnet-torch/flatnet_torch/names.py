"""PyTorch's module for each activation. This is apart from `modules` so that it can be read without importing torch."""

from typing import Any

# The class in torch.nn, or in `modules` if PyTorch has none, and the settings that make it this very function.
ACTIVATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "identity": ("Identity", {}),
    "relu": ("ReLU", {}),
    "leaky_relu": ("LeakyReLU", {}),
    "elu": ("ELU", {}),
    "silu": ("SiLU", {}),
    "sigmoid": ("Sigmoid", {}),
    "tanh": ("Tanh", {}),
    "softmax": ("Softmax", {"dim": -1}),
    "log_softmax": ("LogSoftmax", {"dim": -1}),
    "gelu": ("GELU", {"approximate": "none"}),
    "gelu_tanh": ("GELU", {"approximate": "tanh"}),
    "selu": ("SELU", {}),
    "softplus": ("Softplus", {"beta": 1, "threshold": 40}),  # At the default of 20, float64 would notice the cut.
    "softsign": ("Softsign", {}),
    "mish": ("Mish", {}),
    "relu6": ("ReLU6", {}),
    "hard_swish": ("Hardswish", {}),
    "sin": ("Sin", {}),
    "exp": ("Exp", {}),
}
# The other way round, for the classes as they are when made with no arguments. The last two are `--layers`'s own.
BY_CLASS = {kind: name for name, (kind, _) in reversed(ACTIVATIONS.items()) if kind not in ("Sin", "Exp")}
BY_CLASS |= {"CELU": "elu", "Hardsigmoid": "hard_sigmoid", "Hardtanh": "hard_tanh"}
SLOPES = {"leaky_relu": "negative_slope", "elu": "alpha"}
OPERATIONS = ("dense", "activation", "shift", "scale", "clip", "prelu", "layer_norm", "rms_norm", "l2_norm", "residual")
