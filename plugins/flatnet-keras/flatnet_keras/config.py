"""Keras's description of a layer, and the checks on its fields."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import flatnet

MODELS = ("Sequential", "Functional", "Model")

_MIXED = ("mixed_float16", "mixed_bfloat16")  # These keep their weights in float32.
_OWN_MODULES = ("keras", "tf_keras", "tensorflow")
# Fields of any layer that do not change what it computes in inference.
_INERT_FIELDS = {"name", "trainable", "dtype", "autocast", "seed"}
_INERT_FIELDS |= {"batch_input_shape", "batch_shape", "batch_size", "input_dim", "input_dtype", "input_shape"}
_INERT_ENDINGS = ("_initializer", "_regularizer", "_constraint")


@contextmanager
def as_damage(part: str) -> Iterator[None]:
    """Report a missing field, or one of the wrong type, without a check at each use."""
    try:
        yield
    except flatnet.FlatnetError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        raise flatnet.ModelError(f"Its {part} is damaged ({type(error).__name__}: {error!s:.200}).") from error


def parse(text: str | bytes) -> Any:
    with as_damage("config"):
        return json.loads(text)


def major_version(version: object) -> int | None:
    """Return 2 or 3 for a file's ``keras_version``, or None if it is neither."""
    found = re.match(r"([23])\.", version.decode(errors="replace") if isinstance(version, bytes) else str(version))
    return int(found[1]) if found else None


def unwrapped(field: Any) -> Any:
    """Take off the wrapper that Keras puts around an array, a tensor or a tuple."""
    return field["config"]["value"] if isinstance(field, dict) else field


class Position(NamedTuple):
    """Where a layer stands in its model. Files find its weights by name, or else by its class and its turn."""

    name: str
    kind: str
    turn: int
    """Among the model's layers of this class, from 0."""
    of: int


@dataclass(frozen=True)
class KerasLayer:
    kind: str
    """The name of its class."""
    fields: dict[str, Any]
    module: str
    path: tuple[Position, ...]
    """Its place in each model around it, from the outermost."""

    @classmethod
    def of(cls, entry: dict[str, Any], path: tuple[Position, ...] = ()) -> KerasLayer:
        fields = entry["config"]
        if isinstance(fields, list):  # Before Keras 2.2.3, a Sequential's config was the bare list of its layers.
            fields = {"layers": fields}
        return cls(str(entry["class_name"]), dict(fields), str(entry.get("module") or "keras"), path)

    @property
    def title(self) -> str:
        noun = "model" if self.kind in MODELS or not self.path else "layer"
        return f"{self.kind:.60} {noun} {self.fields.get('name', '')!r:.60}"

    @property
    def is_keras_own(self) -> bool:
        """A user's class may have the same name as one of Keras's."""
        return self.module.partition(".")[0] in _OWN_MODULES

    @property
    def is_operator(self) -> bool:
        """Whether it is a function that was applied between layers, such as ``x + y``."""
        return self.is_keras_own and (self.kind == "TFOpLambda" or ".ops" in self.module)

    @property
    def policy(self) -> str:
        """Keras's name for the types that it keeps its weights in and computes in."""
        policy = self.fields.get("dtype") or "float32"
        return str(policy["config"].get("name", policy["class_name"]) if isinstance(policy, dict) else policy)

    @property
    def dtype(self) -> str:
        """The type that flatnet follows it in."""
        name = "float32" if self.policy in _MIXED else self.policy
        if name not in ("float32", "float64"):
            raise self.refusal(f"has the dtype {name!r:.40}, but flatnet computes in float32 or float64")
        return name

    def refusal(self, reason: str) -> flatnet.UnsupportedError:
        return flatnet.UnsupportedError(f"Its {self.title} {reason}.")

    def check_fields(self, understood: Collection[str]) -> None:
        """Refuse any other field that is set, since it may change the results."""
        for key, value in self.fields.items():
            is_known = key in understood or key in _INERT_FIELDS or key.endswith(_INERT_ENDINGS)
            if not is_known and value is not None and value is not False:
                raise self.refusal(f"has {key:.40}={value!r:.40}, which flatnet does not follow")

    def number(self, key: str, default: float) -> float:
        """Keras rounds a constant to the layer's dtype when it uses it."""
        return float(self.array(key, default).item())

    def array(self, key: str, default: float | None = None) -> NDArray[Any]:
        value = unwrapped(self.fields.get(key))
        array = np.array(default if value is None else value)
        if array.dtype.kind not in "iuf":
            raise flatnet.ModelError(f"Its {self.title} has {key}={value!r:.40}, where numbers were expected.")
        with np.errstate(over="ignore"):
            return array.astype(self.dtype)

    def last_axes(self, rank: int, default: int = -1) -> int:
        """Return how many axes the field ``axis`` names. They must be the last ones, and not the batch's."""
        given = self.fields.get("axis", default)
        listed = [] if given is None else unwrapped(given)
        axes = sorted(range(rank)[axis] for axis in (listed if isinstance(listed, list) else [listed]))
        if axes != list(range(rank - len(axes), rank)) or 0 in axes:
            raise self.refusal(f"has axis={given!r:.40}, but flatnet follows only the last axes")
        return len(axes)
