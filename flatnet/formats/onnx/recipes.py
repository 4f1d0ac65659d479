"""Each activation and step as ONNX operators. Export spells these out, and import recognises them.

A recipe is an operator followed by its operands: further recipes, numbers, the input `X`, or a named constant.
"""

from typing import TypeAlias

Recipe: TypeAlias = "tuple[Recipe, ...] | str | float"

X = "x"

OPERATORS = {
    "relu": "Relu",
    "leaky_relu": "LeakyRelu",
    "elu": "Elu",
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
    "softmax": "Softmax",
    "log_softmax": "LogSoftmax",
}

# ONNX Runtime has no float64 LeakyRelu or Elu, and their slope attribute is float32. Some of its releases fuse
# x * Sigmoid(x) into an operator that has no float64 kernel either.
COMPOSED: dict[str, Recipe] = {
    "silu": ("Div", X, ("Add", ("Exp", ("Neg", X)), 1.0)),
    "leaky_relu": ("Where", ("Less", X, 0.0), ("Mul", X, "slope"), X),
    "elu": ("Where", ("Less", X, 0.0), ("Mul", ("Sub", ("Exp", ("Min", X, 0.0)), 1.0), "slope"), X),
}

USUAL_SILU: Recipe = ("Mul", X, ("Sigmoid", X))

# ONNX's own Clip takes one pair of bounds for all features.
STEPS: dict[str, Recipe] = {
    "shift": ("Add", X, "values"),
    "scale": ("Mul", X, "values"),
    "clip": ("Min", ("Max", X, "low"), "high"),
}

# The groups of nodes that import reads as one, each under a name that no operator has.
COMPOSITES: list[tuple[str, Recipe]] = [
    *COMPOSED.items(),
    ("silu", USUAL_SILU),
    ("clip", STEPS["clip"]),
    ("silu", ("Mul", X, ("Sigmoid", ("Mul", 1.0, X)))),  # TensorFlow's swish, with its default beta.
    ("both_classes", ("Concat", ("Sub", 1.0, X), X)),  # scikit-learn's binary classifiers.
    # PyTorch's Categorical distribution, and so the discrete policies of Stable-Baselines3.
    ("log_softmax", ("Sub", X, ("ReduceLogSumExp", X))),
    ("log_softmax", ("Sub", X, ("ReduceLogSumExp", X, "axes"))),
]
