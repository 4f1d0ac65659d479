"""The steps that each scaler amounts to."""

import math
from collections.abc import Callable

import numpy as np

from flatnet.base import limits
from flatnet.base.arrays import FLOAT64, Array, as_floats
from flatnet.importing.estimators.fitted import Fitted, as_fitted
from flatnet.network.steps import Clip, Scale, Shift, Step


@np.errstate(all="ignore")
def standardising(centre: Array | None, scale: Array | None) -> list[Step]:
    steps: list[Step] = [] if centre is None else [Shift(-_numbers(centre))]
    return steps if scale is None else [*steps, Scale(1 / _numbers(scale))]


def _numbers(values: Array) -> Array:
    return as_floats(values, "A scaler").astype(FLOAT64).ravel()


def _standard(scaler: Fitted) -> list[Step]:
    centre, scale = scaler["mean_"], scaler["scale_"]
    return standardising(centre if scaler["with_mean"] else None, scale if scaler["with_std"] else None)


def _robust(scaler: Fitted) -> list[Step]:
    centre, scale = scaler["center_"], scaler["scale_"]
    return standardising(centre if scaler["with_centering"] else None, scale if scaler["with_scaling"] else None)


def _min_max(scaler: Fitted) -> list[Step]:
    steps: list[Step] = [Scale(scaler["scale_"]), Shift(scaler["min_"])]
    return [*steps, Clip(*scaler["feature_range"])] if scaler.get("clip") else steps


def _max_abs(scaler: Fitted) -> list[Step]:
    steps = standardising(None, scaler["scale_"])
    return [*steps, Clip(-1, 1)] if scaler.get("clip") else steps


@np.errstate(all="ignore")
def _vec_normalize(scaler: Fitted) -> list[Step]:
    if not scaler["norm_obs"]:
        return []
    bound = float(scaler["clip_obs"])

    def columns(record: object) -> list[Array]:
        statistics = as_fitted(record)
        deviations = np.sqrt(_numbers(statistics["var"]) + float(scaler["epsilon"]))
        return [_numbers(statistics["mean"]).ravel(), deviations.ravel(), np.full(deviations.size, bound)]

    if not isinstance(by_key := scaler["obs_rms"], dict):
        means, deviations, _ = columns(by_key)
        return [*standardising(means, deviations), Clip(-bound, bound)]
    # The parts of a Dict lie side by side in the space's order, and some may be left as they are.
    parts: list[list[Array]] = []
    for key, space in as_fitted(scaler["observation_space"])["spaces"].items():
        width = math.prod(map(int, as_fitted(space)["_shape"]))
        limits.ENCODING_WORK.check(width + sum(len(part[0]) for part in parts), "The VecNormalize")
        parts.append(columns(by_key[key]) if key in by_key else [np.full(width, each) for each in (0, 1, np.inf)])
    means, deviations, bounds = map(np.concatenate, zip(*parts, strict=True))
    return [*standardising(means, deviations), Clip(-bounds, bounds)]


SCALERS: dict[str, Callable[[Fitted], list[Step]]] = {
    "StandardScaler": _standard,
    "RobustScaler": _robust,
    "MinMaxScaler": _min_max,
    "MaxAbsScaler": _max_abs,
    "VecNormalize": _vec_normalize,
}


@np.errstate(all="ignore")
def inverse_steps(scaler: Fitted) -> list[Step]:
    """No inverse clips."""
    steps = [step for step in reversed(SCALERS[scaler.kind](scaler)) if not isinstance(step, Clip)]
    return [Shift(-step.values) if isinstance(step, Shift) else Scale(1 / _numbers(step.values)) for step in steps]
