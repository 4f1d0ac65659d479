"""The normaliser of observations that rsl_rl saves beside an actor and a critic."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from flatnet.base.arrays import FLOAT64, Array
from flatnet.base.errors import UnsupportedError, UsageError
from flatnet.base.option_names import option
from flatnet.base.wording import listing
from flatnet.importing.arrays.leftovers import words
from flatnet.importing.arrays.roles import modules_of
from flatnet.network.steps import Scale, Shift

_BUFFERS = {"_mean", "_var", "_std"}
_EPSILON = 0.01
_EXPLORATION = ("distribution.std_param", "distribution.log_std_param")
# The words that tell apart the networks of one checkpoint. A name with none of them is the actor's, or the student's.
_OTHER_NETWORKS = {"critic": "critic", "privileged": "critic", "teacher": "teacher", "rnd": "rnd"}


class Normaliser(NamedTuple):
    steps: tuple[Shift, Scale]
    tensors: list[str]


def beside_the_layers(named: Mapping[str, Array]) -> set[str]:
    """Name the tensors of every normaliser, and of the noise with which the actor explores."""
    own = {f"{prefix}.{role}" for prefix, module in _normalisers(named).items() for role in module}
    return own | {name for name in named if name.endswith(_EXPLORATION)}


def refuse_squashing(names: Collection[str]) -> None:
    if any(name.endswith("distribution.range_scale") for name in names):
        raise UnsupportedError(
            "Its actor squashes and rescales part of its last layer, which flatnet does not follow in a checkpoint. "
            "Export the policy to ONNX with rsl_rl, and give that."
        )


def notes_on(named: Collection[str], used: Collection[str]) -> tuple[str, ...]:
    is_actor = any(name.startswith("actor_state_dict.mlp.") for name in used)
    if not is_actor or any(name.endswith(_EXPLORATION) for name in named):
        return ()
    return ("If this is rsl_rl's actor, its outputs are the parameters of a distribution, and not yet the action.",)


def normaliser_for(named: Mapping[str, Array], used: Collection[str], inputs: int) -> Normaliser | None:
    network = _networks(used)
    found = {prefix: module for prefix, module in _normalisers(named).items() if _networks([prefix]) == network}
    if not found:
        return None
    (prefix, module), *others = found.items()
    if others or module["_mean"].size != inputs or module["_std"].size != inputs:
        raise UsageError(
            f"flatnet cannot tell how {listing(found)} would normalise the {inputs} inputs of this network. Give "
            f"{option('input_mean')} and {option('input_std')}, which for rsl_rl is _std + {_EPSILON}."
        )
    mean, deviation = (module[role].astype(FLOAT64).ravel() for role in ("_mean", "_std"))
    epsilon = module.get("eps", _EPSILON)  # Only a pickled module records it.
    return Normaliser((Shift(-mean), Scale(1 / (deviation + epsilon))), [f"{prefix}.{role}" for role in module])


def _normalisers(named: Mapping[str, Array]) -> dict[str, dict[str, Array]]:
    modules = modules_of(named).items()
    return {prefix: module for prefix, module in modules if prefix and module.keys() - {"count", "eps"} == _BUFFERS}


def _networks(names: Collection[str]) -> set[str]:
    return {_OTHER_NETWORKS[word] for name in names for word in words(name) & _OTHER_NETWORKS.keys()}
