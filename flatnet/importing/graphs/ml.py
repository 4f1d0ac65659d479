"""The operators of the domain ai.onnx.ml that skl2onnx writes for a pipeline's transformers."""

from collections.abc import Callable, Sequence

import numpy as np

from flatnet.base import limits
from flatnet.base.arrays import FLOAT32, Array
from flatnet.base.wording import excerpt
from flatnet.importing.chains.chain import UNIT_LENGTH, NotAChainError
from flatnet.importing.graphs.flow import Flow
from flatnet.importing.graphs.operands import Operand, as_flow, scaled, shifted

# All but the last give float32, whatever the type of their input.


def _scaler(_: int, x: Flow, *, offset: Sequence[float] = (0.0,), scale: Sequence[float] = (1.0,)) -> Flow:
    shape = x.places.shape
    if len(offset) not in (1, *shape[:2][-1:]) or len(scale) not in (1, *shape[:2][-1:]):
        raise NotAChainError(f"has {len(offset)} offsets and {len(scale)} scales for an input of shape {shape}")
    # ONNX Runtime goes through the values in C order, and starts the constants again whenever they run out.
    return scaled(shifted(x, -np.resize(offset, shape)), np.resize(scale, shape)).cast(FLOAT32)


def _normalizer(_: int, x: Flow, *, norm: bytes = b"MAX") -> Flow:
    if norm != b"L2":
        raise NotAChainError(f"has the norm {excerpt(norm.decode(errors='replace'))}, but flatnet has only L2")
    return _table(x).then_along([1], UNIT_LENGTH).cast(FLOAT32)


def _feature_vectorizer(_: int, *parts: Operand, inputdimensions: Sequence[int] = ()) -> Flow:
    first, *others = flows = [_table(part) for part in parts]
    if list(inputdimensions) != [flow.places.shape[1] for flow in flows]:
        raise NotAChainError("pads or cuts its inputs")
    return first.beside(others, 1).cast(FLOAT32)


def _array_feature_extractor(_: int, x: Operand, columns: Array) -> Flow:
    flow = _table(x)
    limits.GRAPH_VALUES.check(len(flow.places) * columns.size, "An ArrayFeatureExtractor")
    if (columns < 0).any():
        raise NotAChainError("has a negative index")
    return flow.moved(flow.places[:, columns.ravel()])


def _table(operand: Operand) -> Flow:
    flow = as_flow(operand)
    if flow.places.ndim != 2 or np.diff(flow.places // flow.chain.width, axis=1).any():
        raise NotAChainError("needs a table with one row for each example")
    return flow


ML: dict[str, Callable[..., Flow]] = {
    "ai.onnx.ml.Scaler": _scaler,
    "ai.onnx.ml.Normalizer": _normalizer,
    "ai.onnx.ml.FeatureVectorizer": _feature_vectorizer,
    "ai.onnx.ml.ArrayFeatureExtractor": _array_feature_extractor,
}
