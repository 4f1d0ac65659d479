"""What ``auto`` runs when no plugin is faster: NumPy on some batches, and ONNX Runtime on others.

The choice goes by rule and never by timing, so that a batch gives the same bits on every run.
`python -m benchmarks.defaults` shows how well the rule chooses.
"""

from functools import cache, lru_cache, partial

import numpy as np

from flatnet.activations.activation import Activation
from flatnet.backends.numpy import NumpyBackend
from flatnet.backends.onnx_runtime import OnnxBackend
from flatnet.base.arrays import FLOAT32
from flatnet.compute.numpy_operations import apply
from flatnet.interfaces.backend import Forward
from flatnet.network.network import Network
from flatnet.network.operations import NORMALIZATIONS, dense_layers, walk

_MOST_BYTES = 2**27  # Handing over a network takes several copies of it.
_WIDE_WEIGHTS = 2**15  # From here on it pays that ONNX Runtime packs a layer once, and BLAS on every call.
_FEW_VALUES = 2**10  # In a layer's outputs. Up to here, the time goes on calls and not on arithmetic.
_SHARED_WORK = 2**22  # Multiplications. On fewer, ONNX Runtime's threads can cost more than they save.

# Roughly the microseconds that NumPy's calls take for an operation, however few its rows.
_CALL_TIMES = {
    **dict.fromkeys(("relu", "tanh", "sin", "exp", "shift", "scale", "residual"), 0.5),
    "dense": 1,
    **dict.fromkeys(("gelu", "gelu_tanh", "mish", *NORMALIZATIONS), 5),
}
_USUAL_CALL_TIME, _SESSION_CALL_TIME = 2, 5

# In float64, ONNX Runtime lacks most activations or computes them one value at a time.
_QUICK_IN_FLOAT64 = {"relu", "relu6", "softmax", "log_softmax"}
_SLOWEST_IN_FLOAT64 = {"gelu", "leaky_relu", "prelu"}


class MixedBackend(NumpyBackend):
    name = "numpy+onnx"
    description = "NumPy or ONNX Runtime, by the size of the batch"

    def prepare(self, network: Network) -> Forward:
        with_numpy, rule = super().prepare(network), _Rule(network)
        with_onnx = cache(partial(_onnx_forward, network))  # A caller who never needs it never loads it.

        @lru_cache(256)
        def for_rows(rows: int) -> Forward:
            if not rule.prefers_onnx(rows):
                return with_numpy
            return with_onnx(self.threads if rule.prefers_threads(rows) else 1)

        for_rows(1)  # So that a control loop's first step is as quick as any.
        return lambda batch: for_rows(len(batch))(batch)


def _onnx_forward(network: Network, threads: int | None) -> Forward:
    """ONNX Runtime's sigmoid is zero in its tail, and that and its tanh can pass 1. No output is left to them."""
    backend = OnnxBackend()
    backend.threads = threads
    if network.output_activation not in ("sigmoid", "tanh"):
        return backend.prepare(network)
    ending = [network.output_activation, *network.output_steps]
    forward = backend.prepare(Network.from_operations(network.operations[: -len(ending)]))
    return np.errstate(all="ignore")(lambda batch: apply(forward(batch), ending))


class _Rule:
    def __init__(self, network: Network) -> None:
        operations, layers = list(walk(network.operations)), dense_layers(network.operations)
        names = [each.name if isinstance(each, Activation) else each.kind for each in operations]
        activations = {each.name for each in operations if isinstance(each, Activation)}
        is_float32 = network.dtype == FLOAT32
        is_quick = is_float32 or activations <= _QUICK_IN_FLOAT64
        call_time = sum(_CALL_TIMES.get(name, _USUAL_CALL_TIME) for name in names)

        self._params, self._widest = network.param_count, max(network.sizes[1:])
        self._is_too_large = network.param_count * network.dtype.itemsize > _MOST_BYTES
        self._is_slowest = not is_float32 and not _SLOWEST_IN_FLOAT64.isdisjoint(names)
        self._is_wide = any(layer.weights.size >= _WIDE_WEIGHTS and layer.outputs > 2 for layer in layers)
        self._wins_on_one_row = is_float32 and network.param_count >= 4 * _WIDE_WEIGHTS
        self._wins_on_few = call_time >= (_SESSION_CALL_TIME if is_quick else 2 * _SESSION_CALL_TIME)
        self._wins_on_many = is_quick and len(layers) > 1

    def prefers_onnx(self, rows: int) -> bool:
        if self._is_too_large:
            return False
        if self._is_slowest:  # Then it wins only where BLAS spends its time on packing.
            return self._is_wide and 1 < rows <= 16
        if self._is_wide and (rows > 1 or self._wins_on_one_row):
            return True
        return self._wins_on_few if rows * self._widest <= _FEW_VALUES else self._wins_on_many

    def prefers_threads(self, rows: int) -> bool:
        return self._is_wide or rows * (self._params + 100 * self._widest) >= _SHARED_WORK
