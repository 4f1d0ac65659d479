"""Find the model in a pickle, which may be a dict that holds its preprocessing too."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from flatnet.base.errors import FlatnetError, ModelError, UnsupportedError, UsageError
from flatnet.base.option_names import option
from flatnet.base.wording import excerpt, listing
from flatnet.formats.nested_numbers import numbers_within
from flatnet.importing.estimators.fitted import as_damage
from flatnet.importing.estimators.lacks import MODELS
from flatnet.importing.estimators.pipelines import from_sklearn, taken_apart
from flatnet.importing.estimators.structure import columns_of, has_scaler, stages_of
from flatnet.importing.estimators.transformers import TRANSFORMERS
from flatnet.importing.pickles import entries_of, entry_of, read_pickle
from flatnet.importing.pickles.record import Record
from flatnet.interfaces.format import Arrays, Reading
from flatnet.network.network import Network

_OWN_FILES = {
    **dict.fromkeys(("keras", "tf_keras", "tensorflow"), 'model.save("model.keras")'),
    "torch": 'torch.save(model.state_dict(), "model.pt")',
}


def read_model(path: Path, key: str | None) -> Reading | Arrays:
    whole = read_pickle(path.read_bytes())
    if key is None:
        key = _only_model(entries_of(whole), path.name)
    found = entry_of(whole, key)
    if not isinstance(found, Record):
        return _as_arrays(found)
    _refuse_stranger(found)
    network = from_sklearn(found)
    others = {name: each for name, each in _estimators(whole, "") if each is not found}
    return Reading(network, scaled_outside=dict(_scalers_among(others, network, path.name)), entries=tuple(others))


def _last_stage(entry: Any) -> str:
    try:
        with as_damage("entry"):
            return taken_apart(entry)[1].kind if isinstance(entry, Record) else ""
    except FlatnetError:
        return ""


def _only_model(bundle: dict[str, Any], name: str) -> str | None:
    """Take the model from a dict that has nothing else of scikit-learn's. Otherwise the user must say how they fit."""
    estimators = dict(_estimators(bundle, ""))
    models = [key for key, entry in estimators.items() if _last_stage(entry) in MODELS]
    if len(estimators) > 1 and models:
        entries = listing((f"{name}#{key} ({entry.name})" for key, entry in estimators.items()), 20)
        raise UsageError(
            f"It holds several things: {entries}. Give the model as {name}#{models[0]}, and any others that it needs "
            f"with {option('preprocess')} and {option('postprocess')}."
        )
    return models[0] if models else None


def _estimators(node: Any, key: str) -> Iterator[tuple[str, Record]]:
    """Yield all that is scikit-learn's or Stable-Baselines3's, at any depth, with the key that takes it."""
    if isinstance(node, Record) and node.package in ("sklearn", "stable_baselines3") and node.arguments is not None:
        yield key, node
    for name, entry in entries_of(node).items():
        if isinstance(entry, Record | dict | list | tuple):
            yield from _estimators(entry, f"{key}#{name:.200}" if key else name[:200])


def _scalers_among(others: dict[str, Record], network: Network, name: str) -> Iterator[tuple[str, str]]:
    """A scaler that is saved with a model which has none of its own was surely used with it."""
    for key, entry in others.items():
        with as_damage(f"entry {excerpt(key)}"):
            stages = stages_of(entry)
            if not has_scaler(stages) or _last_stage(entry) in MODELS:  # That is another model's own.
                continue
            fits_target = network.decision.kind == "none" and columns_of(stages).width == network.sizes[-1]
        side = "output" if fits_target and network.sizes[0] != network.sizes[-1] else "input"
        if not (network.output_steps if side == "output" else network.input_steps):
            yield side, f"It is saved with the scaler {name}#{key!s:.80}."


def _refuse_stranger(found: Record) -> None:
    if found.package in _OWN_FILES:
        raise UnsupportedError(
            f"It is a pickle of {found!r}. flatnet reads that library's own files: {_OWN_FILES[found.package]}."
        )
    if found.package not in ("sklearn", "stable_baselines3"):
        raise UnsupportedError(
            f"It is a pickle of {found!r}, whose code is not in the file, so flatnet cannot tell what that computes. "
            "It reads scikit-learn's models, and lists and dicts of numbers. For other tools, see docs/producers.md."
        )
    if (kind := _last_stage(found)) in TRANSFORMERS:
        raise UsageError(f"It holds a {kind}, but no model. Give the model, and this with {option('preprocess')}.")


def _as_arrays(found: Any) -> Arrays:
    if stranger := next(_estimators(found, ""), None):
        raise UsageError(f"It holds {stranger[1]!r}, but no MLP. For a transformer, use {option('preprocess')}.")
    words: list[str] = []
    named = numbers_within(_as_document(found, words), "", 0)
    if not named:
        raise ModelError("It holds neither a model nor any numbers.")
    return Arrays(named, ordered=True, mentions_activations=any("activ" in word.lower() for word in words))


def _as_document(node: Any, words: list[str]) -> Any:
    """Leave only lists, dicts, arrays of numbers and single values, and add any text to ``words``."""
    if isinstance(node, Record):
        raise UnsupportedError(f"It holds {node!r}, but flatnet reads only NumPy's arrays and Python's own numbers.")
    if isinstance(node, dict):
        return {_as_document(str(key)[:200], words): _as_document(child, words) for key, child in node.items()}
    if isinstance(node, np.ndarray) and node.dtype.kind not in "iuf":
        node = node.ravel().tolist()
    if isinstance(node, list | tuple):
        return [_as_document(child, words) for child in node]
    if isinstance(node, str):
        words.append(node)
    return node
