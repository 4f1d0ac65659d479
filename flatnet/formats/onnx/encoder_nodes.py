"""What each ONNX operator that may stand before a network makes of a table's features."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, numpy_helper

from flatnet.base.arrays import Array
from flatnet.importing.chains.chain import NotAChainError
from flatnet.importing.columns.features import (
    REFUSED,
    Coded,
    Feature,
    Hot,
    Raw,
    filled,
    flagged,
    is_flag,
    looked_up,
    one_hot,
    stepped,
    with_rule,
)
from flatnet.network.encoding import is_missing
from flatnet.network.steps import Clip, Scale, Shift

ML = "ai.onnx.ml."


class Row(NamedTuple):
    """One row of a tensor that comes from the raw columns. Its shape leaves out the batch."""

    features: list[Feature]
    shape: tuple[int, ...]
    element: str

    def each(self, change: Callable[..., Feature], *constants: Any, element: str | None = None) -> Row:
        """Apply a function to every feature, with its own value of each constant."""
        spread = [self.spread(values).tolist() for values in constants]
        return Row(list(map(change, self.features, *spread, strict=True)), self.shape, element or self.element)

    def spread(self, constant: Any) -> Array:
        return np.broadcast_to(constant, (1, *self.shape)).ravel()

    def stepped(self, kind: type[Shift | Scale | Clip], *constants: Any) -> Row:
        return self._replace(features=stepped(self.features, [kind(*map(self.spread, constants))]))


def _row(operand: Any) -> Row:
    if not isinstance(operand, Row):
        raise NotAChainError("takes a constant where flatnet expects the table's values")
    return operand


def _row_and_constant(first: Any, second: Any) -> tuple[Row, Array]:
    row, constant = (first, second) if isinstance(first, Row) else (second, first)
    if isinstance(constant, Row):
        raise NotAChainError("combines two columns before they are encoded")
    return row, constant.astype(float) if constant.dtype.kind == "f" else constant


def _arithmetic(kind: type[Shift | Scale], inverse: Callable[[Array], Array] | None = None) -> Callable[..., Row]:
    def handler(first: Any, second: Any) -> Row:
        row, constant = _row_and_constant(_row(first) if inverse else first, second)
        if row.element not in ("FLOAT", "DOUBLE"):
            raise NotAChainError("computes in whole numbers, but flatnet computes in float32 or float64")
        return row.stepped(kind, inverse(constant) if inverse else constant)

    return handler


def _per_column(row: Row, values: Sequence[Any]) -> Array:
    if len(row.shape) != 1 or len(values) not in (1, *row.shape):
        raise NotAChainError(f"has {len(values)} values for rows of shape {row.shape}")
    return np.array(values)


def _scaler(x: Row, *, offset: Sequence[float] = (0.0,), scale: Sequence[float] = (1.0,)) -> Row:
    return x.stepped(Shift, -_per_column(x, offset)).stepped(Scale, _per_column(x, scale))._replace(element="FLOAT")


def _imputer(
    x: Row,
    *,
    imputed_value_floats: Sequence[float] = (),
    imputed_value_int64s: Sequence[int] = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Row:
    marker = replaced_value_float if imputed_value_floats else replaced_value_int64
    values = _per_column(x, imputed_value_floats or imputed_value_int64s)
    return x.each(lambda feature, value: filled(feature, marker, value), values)


def _one_hot_encoder(
    x: Row, *, cats_strings: Sequence[bytes] = (), cats_int64s: Sequence[int] = (), zeros: int = 1
) -> Row:
    categories = [*map(bytes.decode, cats_strings), *cats_int64s]
    pairs = [(category, number) for number, category in enumerate(categories)]
    codes = [looked_up(feature, pairs, -1 if zeros else REFUSED) for feature in x.features]
    features = [each for code in codes for each in one_hot(code, [code.name] * len(categories))]
    return Row(features, (*x.shape, len(categories)), "FLOAT")


def label_table(attributes: dict[str, Any]) -> tuple[list[tuple[Any, Any]], Any]:
    """Return a LabelEncoder's keys with their values, and its default if it states one."""
    lists = {}
    for name, given in attributes.items():
        values = numpy_helper.to_array(given).ravel().tolist() if name.endswith("_tensor") else given
        values = values if isinstance(values, list) else [values]
        lists[name.partition("_")[0]] = [each.decode() if isinstance(each, bytes) else each for each in values]
    if not {"keys", "values"} <= lists.keys() <= {"keys", "values", "default"}:
        raise NotAChainError("is of the first version, or has attributes that flatnet does not know")
    return list(zip(lists["keys"], lists["values"], strict=True)), lists.get("default", [None])[0]


def label_encoder(x: Row, attributes: dict[str, Any], *, is_condition: bool, is_from_skl2onnx: bool) -> Row:
    pairs, default = label_table(attributes)
    if any(isinstance(value, str) for _, value in pairs):
        raise NotAChainError("turns a column into text")
    element = "FLOAT" if isinstance(pairs[0][1], float) else "INT64"
    if is_condition and len(pairs) == 1 and pairs[0][1] and default == 0:  # How skl2onnx finds missing text.
        return x.each(lambda feature: flagged(feature, pairs[0][0]), element=element)
    if default is None:  # skl2onnx leaves it out where scikit-learn would fail.
        default = REFUSED if is_from_skl2onnx else -1 if element == "INT64" else 0.0
    missing = next((value for key, value in pairs if is_missing(key)), None)
    categories = [(key, value) for key, value in pairs if not is_missing(key)]
    return x.each(lambda feature: looked_up(feature, categories, default, missing), element=element)


def table_lookup(table: Array, places: Row, *, axis: int = 0) -> Row:
    """A Gather from a constant. ONNX Runtime fails on a place outside it."""
    if table.ndim != 1 or table.dtype.kind not in "fiu":
        raise NotAChainError("looks the table's values up in more than one list of numbers, as an embedding does")
    pairs = list(zip(range(-len(table), len(table)), table.tolist() * 2, strict=True))
    element = {"float32": "FLOAT", "float64": "DOUBLE"}.get(table.dtype.name, "INT64")
    return places.each(lambda feature: looked_up(feature, pairs), element=element)


def _where(condition: Any, value: Any, x: Any) -> Row:
    """Follow it where the condition is a test of the very feature that it chooses a constant for."""
    if isinstance(value, Row) or _row(condition).shape != _row(x).shape:
        raise NotAChainError("chooses between columns")
    features = []
    for test, feature, constant in zip(condition.features, x.features, x.spread(value).tolist(), strict=True):
        name, *operands = test.origin.rules[-1] if isinstance(test.origin, Raw) and test.origin.rules else ("",)
        marker = operands[0] if name == "equals" else None
        if test.steps or test.origin != flagged(feature, marker).origin:
            raise NotAChainError("chooses by something other than whether the value is missing")
        features.append(filled(feature, marker, constant))
    return x._replace(features=features)  # type: ignore[no-any-return]


def _equal(first: Any, second: Any) -> Row:
    row, constant = _row_and_constant(first, second)
    if constant.dtype.kind == "f" and np.isnan(constant).any():
        raise NotAChainError("compares with NaN, which nothing equals")
    return row.each(flagged, constant, element="BOOL")


def _logarithm(feature: Feature) -> Feature:
    if feature.steps[-1:] == (("shift", 1.0),):
        return with_rule(feature._replace(steps=feature.steps[:-1]), ("log1p",))
    return with_rule(feature, ("log",))


def cast(x: Row, *, to: int, is_looked_up: bool) -> Row:
    """A cast to whole numbers changes no category, so it is passed over if only lookups take its result."""
    element = TensorProto.DataType.Name(to)
    is_harmless = element == x.element or (element in ("FLOAT", "DOUBLE") and x.element != "STRING")
    is_whole = x.element in ("INT64", "INT32", "BOOL") or (is_looked_up and x.element != "STRING")
    if is_harmless or (element == "INT64" and is_whole) or (element != "STRING" and all(map(_is_0_or_1, x.features))):
        return x._replace(element=element)
    raise NotAChainError(f"casts {x.element} to {element}, which may change the values")


def _is_0_or_1(feature: Feature) -> bool:
    origin = feature.origin
    if isinstance(origin, Coded):
        return not feature.steps and set(origin.all_values) <= {0, 1, REFUSED}
    is_last_a_flag = isinstance(origin, Raw) and is_flag(Raw(origin.column, origin.rules[-1:]))
    return not feature.steps and (isinstance(origin, Hot) or is_last_a_flag)


HANDLERS: dict[str, Callable[..., Row]] = {
    "Add": _arithmetic(Shift),
    "Sub": _arithmetic(Shift, np.negative),
    "Mul": _arithmetic(Scale),
    "Div": _arithmetic(Scale, np.reciprocal),
    "Clip": lambda x, low, high: _row(x).stepped(Clip, low, high),
    f"{ML}Scaler": _scaler,
    f"{ML}Imputer": _imputer,
    f"{ML}OneHotEncoder": _one_hot_encoder,
    "IsNaN": lambda x: x.each(lambda feature: flagged(feature, None), element="BOOL"),
    "Equal": _equal,
    "Where": _where,
    "Log": lambda x: x.each(_logarithm),
}
