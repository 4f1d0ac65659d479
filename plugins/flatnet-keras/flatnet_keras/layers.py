"""What each of Keras's layers computes in inference, in ONNX's operators."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_keras.config import KerasLayer, unwrapped
from flatnet_keras.weights import Weights

type Constant = NDArray[Any]

_BACKEND_EPSILON = 1e-7  # keras.backend.epsilon()
# What differs between Keras 2 and Keras 3.
_HARD_SIGMOID_SLOPE = {2: 0.2, 3: 1 / 6}
_LEAST_LENGTH = {2: 1e-6, 3: 1e-12}  # UnitNormalization divides by no less.

# Each of Keras's names, with its operator, further operands and attributes.
_ACTIVATIONS: dict[str, tuple[str, tuple[float, ...], dict[str, Any]]] = {
    **{name: (name.capitalize(), (), {}) for name in ("relu", "elu", "selu", "celu", "gelu", "mish", "sigmoid")},
    **{name: (name.capitalize(), (), {}) for name in ("tanh", "softplus", "softsign", "softmax", "swish", "sin")},
    "linear": ("Identity", (), {}),
    "log_softmax_v2": ("LogSoftmax", (), {}),  # TensorFlow's own functions.
    "softmax_v2": ("Softmax", (), {}),
    "silu": ("Swish", (), {}),
    "exponential": ("Exp", (), {}),
    "log_softmax": ("LogSoftmax", (), {}),
    "leaky_relu": ("LeakyRelu", (), {"alpha": 0.2}),  # The layer's default is 0.3.
    "relu6": ("Clip", (0.0, 6.0), {}),
    "hard_tanh": ("Clip", (-1.0, 1.0), {}),
    "gelu_new": ("Gelu", (), {"approximate": "tanh"}),  # TF.js only.
    "hard_sigmoid": ("HardSigmoid", (), {"beta": 0.5}),
    **dict.fromkeys(("hard_silu", "hard_swish"), ("HardSwish", (), {})),
}
# The functions of keras.ops whose names mean something else as activations. Its gelu is approximate by default.
_FROM_OPS = {"gelu": "gelu_new", "exp": "exponential"}
# The operators of keras.ops in Keras 3, and of TensorFlow in Keras 2, which `x + y` and the like turn into.
_ARITHMETIC = {"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "truedivide": "Div"}
_ARITHMETIC |= {"truediv": "Div", "negative": "Neg", "exp": "Exp"}


class Tensor(NamedTuple):
    name: str
    rank: int


@dataclass(frozen=True)
class Context:
    """What the layers of one file share."""

    graph: flatnet.GraphBuilder
    weights: Weights
    version: int | None
    """The major version of Keras whose formulas apply, if that is known."""
    mixed_policies: set[str] = field(default_factory=set)
    """Those that the layers so far have had."""


@dataclass(frozen=True)
class Call:
    """One use of a layer."""

    context: Context
    layer: KerasLayer
    operands: list[Tensor | Constant]

    @property
    def input(self) -> Tensor:
        (only,) = self.operands
        if not isinstance(only, Tensor):
            raise self.layer.refusal("is called on a constant")
        return only

    def weights(self) -> dict[str, NDArray[Any]]:
        arrays = self.context.weights(self.layer)
        with np.errstate(over="ignore"):
            return {role: read().astype(self.layer.dtype, copy=False) for role, read in arrays.items()}

    def version(self, function: str) -> int:
        if self.context.version is None:
            raise self.layer.refusal(
                f"computes {function}, which differs between Keras 2 or TF.js and Keras 3, and the file does not "
                "settle which is meant. Give the file that Keras itself saved"
            )
        return self.context.version

    def node(self, operator: str, *operands: Any, **attributes: Any) -> Tensor:
        rank = max(each.rank for each in operands if isinstance(each, Tensor))
        self.context.graph.title = self.layer.title
        names = (each.name if isinstance(each, Tensor) else each for each in operands)
        return Tensor(self.context.graph.node(operator, *names, **attributes), rank)


def apply_layer(call: Call) -> Tensor:
    layer = call.layer
    if layer.kind == "Lambda":
        raise layer.refusal("holds Python code, which flatnet never runs")
    if layer.is_operator:
        return _operator(call)
    if layer.kind not in _LAYERS or not layer.is_keras_own:
        raise layer.refusal("is not a layer that flatnet reads")
    apply, fields = _LAYERS[layer.kind]
    layer.check_fields(fields.split())
    if layer.policy != layer.dtype:  # Which refuses any other narrow one.
        call.context.mixed_policies.add(layer.policy)
    return apply(call)


def _operator(call: Call) -> Tensor:
    layer = call.layer
    name = str(layer.fields.get("function", layer.kind)).rpartition(".")[2].lower().replace("_", "")
    if name in _ARITHMETIC:
        layer.check_fields(["function"])
        operands = (each if isinstance(each, Tensor) else np.asarray(each, layer.dtype) for each in call.operands)
        return call.node(_ARITHMETIC[name], *operands)
    layer.check_fields(["function", "approximate", "alpha", "negative_slope", "axis"])
    means_last_axis = layer.kind == "TFOpLambda" and layer.fields.get("axis") is None  # In keras.ops, None is all axes.
    if name.removesuffix("v2") in ("softmax", "logsoftmax") and not means_last_axis:
        _require_last_axis(call)
    if name == "leakyrelu":
        return call.node("LeakyRelu", call.input, alpha=layer.number("negative_slope", layer.number("alpha", 0.2)))
    if name in ("elu", "celu"):
        return call.node(name.capitalize(), call.input, alpha=layer.number("alpha", 1))
    if layer.number("alpha", 0) or layer.number("negative_slope", 0):
        raise layer.refusal("has a slope, which flatnet does not follow there")
    known = {each.replace("_", ""): each for each in _ACTIVATIONS}
    if name not in known:
        raise layer.refusal("is not an operation that flatnet reads")
    return _named_activation(call, call.input, "gelu_new" if layer.fields.get("approximate") else known[name])


def _named_activation(call: Call, x: Tensor, name: str) -> Tensor:
    if name not in _ACTIVATIONS:
        raise call.layer.refusal(f"has the activation {name!r:.40}, which flatnet does not have")
    operator, operands, attributes = _ACTIVATIONS[name]
    if operator == "HardSigmoid":
        attributes = attributes | {"alpha": _HARD_SIGMOID_SLOPE[call.version(name)]}
    if operator == "HardSwish" and call.version(name) == 2:  # Only Keras 3 has its own.
        raise call.layer.refusal(f"has the custom activation {name!r}, whose code is not in the file")
    return call.node(operator, x, *operands, **attributes)


def _activated(call: Call, x: Tensor) -> Tensor:
    """The field ``activation`` holds a name, a function, or a whole layer."""
    given = call.layer.fields.get("activation") or "linear"
    if _is_lambda(given):
        raise call.layer.refusal(
            "has a Python lambda as its activation, and flatnet never runs code from a file. "
            "Use one of Keras's own activations, or a layer such as LeakyReLU"
        )
    if not isinstance(given, dict):
        return _named_activation(call, x, str(given))
    if given["class_name"] == "function":
        if str(given.get("module")).startswith("tensorflow."):  # Such as tf.nn.relu.
            return _named_activation(call, x, str(given["config"]))
        if re.fullmatch(r"keras(\.src)?\.ops(\.nn|\.numpy)?", str(given.get("module"))):
            name = str(given["config"])
            return _named_activation(call, x, _FROM_OPS.get(name, name))
        raise call.layer.refusal(f"has the custom activation {given['config']!r:.40}, whose code is not in the file")
    if given["class_name"] not in ("Activation", "ReLU", "LeakyReLU", "ELU", "Softmax"):
        raise call.layer.refusal(f"has a {given['class_name']!s:.40} as its activation. Make that a layer of its own")
    return apply_layer(replace(call, layer=KerasLayer.of(given, call.layer.path), operands=[x]))


def _is_lambda(activation: Any) -> bool:
    """Keras 3 marks a lambda's bytecode. Keras 2 saves it bare, or else only the name."""
    if isinstance(activation, dict):
        return activation.get("class_name") == "__lambda__" or activation.keys() == {"value"}
    return bool(activation == "<lambda>")


def _dense(call: Call) -> Tensor:
    weights, units = call.weights(), call.layer.fields["units"]
    kernel, bias = weights["kernel"], weights.get("bias")
    if kernel.shape[1:] != (units,) or (bias is not None and bias.shape != (units,)):
        raise flatnet.ModelError(f"Its {call.layer.title} has {units!r:.20} units, but weights of another shape.")
    if "lora_kernel_a" in weights:
        kernel = _with_lora(call.layer, kernel, weights["lora_kernel_a"], weights["lora_kernel_b"])
    x = call.node("MatMul", call.input, kernel)
    return _activated(call, x if bias is None else call.node("Add", x, bias))


@np.errstate(all="ignore")
def _with_lora(layer: KerasLayer, kernel: Constant, down: Constant, up: Constant) -> Constant:
    rank = layer.fields["lora_rank"]
    if (down.shape, up.shape) != ((len(kernel), rank), (rank, kernel.shape[1])):
        raise flatnet.ModelError(f"Its {layer.title} has lora_rank={rank!r:.20}, but weights of another shape.")
    merged: Constant = kernel + layer.number("lora_alpha", rank) / len(up) * (down @ up)
    return merged


def _relu(call: Call) -> Tensor:
    layer = call.layer
    if layer.number("threshold", 0):
        raise layer.refusal(f"has threshold={layer.number('threshold', 0):g}, which flatnet does not follow")
    slope, most = layer.number("negative_slope", 0), layer.number("max_value", np.inf)
    if most == 6 and not slope:
        return _named_activation(call, call.input, "relu6")
    x = call.node("LeakyRelu", call.input, alpha=slope) if slope else call.node("Relu", call.input)
    return call.node("Min", x, layer.array("max_value")) if most < np.inf else x


def _leaky_relu(call: Call) -> Tensor:
    slope = call.layer.number("negative_slope", call.layer.number("alpha", 0.3))
    return call.node("LeakyRelu", call.input, alpha=slope)


def _require_last_axis(call: Call) -> None:
    if call.layer.fields.get("axis", -1) is None:
        raise call.layer.refusal("has axis=None, which spans all axes, and so mixes the rows of a batch")
    if call.layer.last_axes(call.input.rank) != 1:
        raise call.layer.refusal("acts on several axes at once")


def _softmax(call: Call) -> Tensor:
    _require_last_axis(call)
    return call.node("Softmax", call.input)


def _rescaling(call: Call) -> Tensor:
    x, offset = call.node("Mul", call.input, call.layer.array("scale")), call.layer.array("offset", 0)
    return call.node("Add", x, offset) if offset.any() else x


@np.errstate(all="ignore")
def _normalization(call: Call) -> Tensor:
    layer = call.layer
    layer.last_axes(call.input.rank)
    if layer.fields.get("mean") is None:
        weights = call.weights()
        mean, variance = weights["mean"], weights["variance"]
    else:
        mean, variance = layer.array("mean"), layer.array("variance")
    deviation = np.maximum(np.sqrt(variance), _BACKEND_EPSILON)
    if layer.fields.get("invert"):
        return call.node("Add", call.node("Mul", call.input, deviation), mean)
    return call.node("Div", call.node("Sub", call.input, mean), deviation)


@np.errstate(all="ignore")
def _batch_normalization(call: Call) -> Tensor:
    # Keras 2 counts the axis of virtual batches, after the first, in the field `axis` and in the weights' shape.
    has_virtual_axis = bool(call.layer.fields.get("virtual_batch_size"))
    call.layer.last_axes(call.input.rank + has_virtual_axis)
    weights = {role: each.squeeze((0, 1)) if has_virtual_axis else each for role, each in call.weights().items()}
    gain = weights.get("gamma", 1) / np.sqrt(weights["moving_variance"] + call.layer.number("epsilon", 1e-3))
    x = call.node("Mul", call.node("Sub", call.input, weights["moving_mean"]), gain)
    return call.node("Add", x, weights["beta"]) if "beta" in weights else x


def _layer_normalization(call: Call) -> Tensor:
    weights = call.weights()
    return _normalized(call, "LayerNormalization", 1e-3, weights.get("gamma", 1.0), weights.get("beta"))


def _rms_normalization(call: Call) -> Tensor:
    return _normalized(call, "RMSNormalization", 1e-6, call.weights()["scale"])


def _unit_normalization(call: Call) -> Tensor:
    _require_last_axis(call)
    least = _LEAST_LENGTH[call.version("the length of a tiny vector")]
    return call.node("Div", call.input, call.node("Max", call.node("ReduceL2", call.input, axes=[-1]), least))


def _normalized(call: Call, operator: str, usual_epsilon: float, *operands: Any) -> Tensor:
    axes = call.layer.last_axes(call.input.rank)
    epsilon = call.layer.number("epsilon", _BACKEND_EPSILON if "epsilon" in call.layer.fields else usual_epsilon)
    return call.node(operator, call.input, *operands, axis=-axes, epsilon=epsilon)


def _flatten(call: Call) -> Tensor:
    if call.layer.fields.get("data_format") == "channels_first" and call.input.rank > 2:
        order = [0, *range(2, call.input.rank), 1]
        return call.node("Flatten", call.node("Transpose", call.input, perm=order))._replace(rank=2)
    return call.node("Flatten", call.input)._replace(rank=2)


def _reshape(call: Call) -> Tensor:
    shape = [0, *unwrapped(call.layer.fields["target_shape"])]
    extents = np.array([-1 if extent is None else extent for extent in shape], np.int64)
    return call.node("Reshape", call.input, extents)._replace(rank=len(shape))


def _merged(operator: str, call: Call) -> Tensor:
    tensors = [each for each in call.operands if isinstance(each, Tensor)]
    if len(tensors) < len(call.operands) or len({each.rank for each in tensors}) != 1:
        raise call.layer.refusal("merges constants, or tensors of different ranks")
    if operator == "Concat":
        return call.node("Concat", *tensors, axis=int(call.layer.fields.get("axis", -1)))
    return reduce(partial(call.node, operator), tensors)


def _unchanged(call: Call) -> Tensor:
    return call.input


# Each layer's function, and the fields that it follows or that have no effect in inference.
_LAYERS: dict[str, tuple[Callable[[Call], Tensor], str]] = {
    "Dense": (_dense, "units activation use_bias lora_rank lora_alpha"),
    "Activation": (lambda call: _activated(call, call.input), "activation"),
    "ReLU": (_relu, "max_value negative_slope threshold"),
    "LeakyReLU": (_leaky_relu, "negative_slope alpha"),
    "ELU": (lambda call: call.node("Elu", call.input, alpha=call.layer.number("alpha", 1)), "alpha"),
    "PReLU": (lambda call: call.node("PRelu", call.input, call.weights()["alpha"]), "shared_axes"),
    "Softmax": (_softmax, "axis robust_masking"),
    "Rescaling": (_rescaling, "scale offset"),
    "Normalization": (_normalization, "axis mean variance invert"),
    "BatchNormalization": (
        _batch_normalization,
        "axis epsilon center scale momentum synchronized renorm renorm_momentum renorm_clipping virtual_batch_size",
    ),
    "LayerNormalization": (_layer_normalization, "axis epsilon center scale"),
    "RMSNormalization": (_rms_normalization, "axis epsilon"),
    "UnitNormalization": (_unit_normalization, "axis"),
    "Add": (partial(_merged, "Add"), ""),
    "Subtract": (partial(_merged, "Sub"), ""),
    "Average": (lambda call: call.node("Div", _merged("Add", call), float(len(call.operands))), ""),
    "Concatenate": (partial(_merged, "Concat"), "axis"),
    "Flatten": (_flatten, "data_format"),
    "Reshape": (_reshape, "target_shape"),
    "Identity": (_unchanged, ""),
    "ActivityRegularization": (_unchanged, "l1 l2"),
    "GaussianNoise": (_unchanged, "stddev"),
    **dict.fromkeys(
        ("Dropout", "AlphaDropout", "GaussianDropout", "SpatialDropout1D"), (_unchanged, "rate noise_shape")
    ),
}
