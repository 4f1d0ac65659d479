"""One view of a fitted estimator, whether it is a live object or the record of one in a pickle."""

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from flatnet.base.errors import FlatnetError, ModelError, UnsupportedError, describe
from flatnet.importing.chains.chain import NotAChainError
from flatnet.importing.pickles.record import Record

_PACKAGES = ("sklearn", "stable_baselines3")
_MAY_HAVE_SUBCLASSES = re.compile(r"MLP\w+|Pipeline|TransformedTargetRegressor|\w+SearchCV")
_MAY_BE_PROPERTIES = ("n_features_in_", "feature_names_in_")
_PREDICTING = ("predict", "predict_proba", "_predict", "_forward_pass_fast", "transform", "normalize_obs")


@dataclass(frozen=True)
class Fitted:
    kind: str
    """The name of scikit-learn's or Stable-Baselines3's own class. Any other class has its module in front."""
    fields: Mapping[str, Any]
    live: Any = None

    def __getitem__(self, field: str) -> Any:
        if field not in self.fields:
            raise ModelError(f"The {self.kind} is not fitted, or is from a release with no {field}.")
        return self.fields[field]

    def get(self, field: str, default: Any = None) -> Any:
        return self.fields.get(field, default)

    @property
    def release(self) -> tuple[int, ...]:
        """The first two numbers of the version of scikit-learn that made it, if that is known."""
        installed = getattr(sys.modules.get("sklearn"), "__version__", "")
        version = self.get("_sklearn_version", "") if self.live is None else installed
        return tuple(map(int, re.findall(r"\d{1,4}", str(version))[:2]))


def as_fitted(estimator: Any) -> Fitted:
    if isinstance(estimator, Record):
        is_known = estimator.package in _PACKAGES and estimator.arguments is not None
        kind = estimator.name if is_known else f"{estimator.module}.{estimator.name}"
        fitted = Fitted(kind[:120], estimator.state if isinstance(estimator.state, dict) else {})
        _refuse_own_methods(fitted.kind, [fitted.fields])
        return fitted
    classes = type(estimator).__mro__
    own = [each for each in classes if each.__module__.partition(".")[0] not in _PACKAGES and each is not object]
    base = next((each.__name__ for each in classes if each not in own and each is not object), "")
    fields = getattr(estimator, "__dict__", {})
    if classes[0] in own and not _MAY_HAVE_SUBCLASSES.fullmatch(base):
        return Fitted(f"{classes[0].__module__}.{classes[0].__name__}".removeprefix("builtins."), fields, estimator)
    _refuse_own_methods(classes[0].__name__, [fields, *map(vars, own)])
    computed = {name: getattr(estimator, name, None) for name in _MAY_BE_PROPERTIES if hasattr(classes[0], name)}
    return Fitted(base, fields | computed, estimator)


def _refuse_own_methods(name: str, namespaces: list[Mapping[str, Any]]) -> None:
    """A subclass may train in its own way. If it also predicts in its own way, its weights do not say how."""
    if replaced := [method for method in _PREDICTING if any(method in each for each in namespaces)]:
        raise UnsupportedError(
            f"The {name} has its own {replaced[0]}, which flatnet cannot follow. "
            "It reads only what scikit-learn's own classes compute."
        )


def function_name(function: Any) -> str:
    """Name a function, with ``np.`` in front if it is NumPy's."""
    if not isinstance(function, Record):
        name = getattr(function, "__name__", type(function).__name__)
        return f"np.{name}" if type(function).__name__ == "ufunc" and type(function).__module__ == "numpy" else name
    if function.package != "numpy":
        return f"{function.module}.{function.name}"[:120]
    # Before 1.20, NumPy pickled a function as a call that fetches it.
    is_fetched = function.name == "_ufunc_reconstruct" and function.arguments
    return f"np.{(function.arguments or ())[-1] if is_fetched else function.name!s:.80}"


@contextmanager
def as_damage(subject: str) -> Iterator[None]:
    """A pickle may hold anything in any field."""
    try:
        yield
    except FlatnetError:
        raise
    except NotAChainError as error:
        raise UnsupportedError(f"The {subject} {error}.") from None
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ModelError(f"The {subject} is damaged, or is not as scikit-learn leaves it. {describe(error)}") from error
