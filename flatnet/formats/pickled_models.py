"""Find the model in a pickle, which may be a dict that holds its preprocessing too."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from flatnet.base.errors import FlatnetError, ModelError, UnsupportedError, UsageError
from flatnet.base.option_names import option
from flatnet.base.wording import excerpt, listing
from flatnet.formats.nested_numbers import numbers_within
from flatnet.importing.estimators.fitted import Fitted, as_damage
from flatnet.importing.estimators.lacks import MODELS
from flatnet.importing.estimators.pipelines import from_sklearn, taken_apart
from flatnet.importing.estimators.scalers import SCALERS
from flatnet.importing.estimators.structure import all_stages, columns_of, stages_of
from flatnet.importing.estimators.transformers import TRANSFORMERS
from flatnet.importing.pickles import entry_of, read_pickle
from flatnet.importing.pickles.record import Record
from flatnet.interfaces.format import Arrays, Reading
from flatnet.network.network import Network

_OWN_FILES = {
    **dict.fromkeys(("keras", "tf_keras", "tensorflow"), 'model.save("model.keras")'),
    "torch": 'torch.save(model.state_dict(), "model.pt")',
}


def read_model(path: Path, key: str | None) -> Reading | Arrays:
    whole = read_pickle(path.read_bytes())
    if key is None and isinstance(whole, dict):
        key = _only_model(whole, path.name)
    found = entry_of(whole, key)
    if not isinstance(found, Record):
        return _as_arrays(found)
    _refuse_stranger(found)
    network = from_sklearn(found)
    others = {name: entry for name, entry in whole.items() if str(name) != key} if key is not None else {}
    notes = [f"Its other entries are used only if an option names them: {listing(others, 20)}."] if others else []
    return Reading(network, tuple(notes), scaled_outside=dict(_scalers_among(others, network, path.name)))


def _last_stage(entry: Any) -> str:
    try:
        with as_damage("entry"):
            return taken_apart(entry)[1].kind if isinstance(entry, Record) else ""
    except FlatnetError:
        return ""


def _only_model(bundle: dict[Any, Any], name: str) -> str | None:
    """Take the model from a dict that has nothing else of scikit-learn's. Otherwise the user must say how they fit."""
    models = [str(key) for key, entry in bundle.items() if _last_stage(entry) in MODELS]
    others = [str(key) for key, entry in bundle.items() if str(key) not in models and any(_estimators(entry))]
    if len(models) > 1 or (models and others):
        steps = (
            f", and each other entry that it needs with {option('preprocess', f'{name}#{others[0]}')}" if others else ""
        )
        raise UsageError(
            f"It is a dict with the entries {listing(map(excerpt, bundle), 20)}. "
            f"Give the model as {name}#{models[0]}{steps}. For one that goes after it, use {option('postprocess')}."
        )
    return models[0] if models else None


def _estimators(entry: Any) -> Iterator[Record]:
    for each in entry.values() if isinstance(entry, dict) else [entry]:
        if isinstance(each, Record) and each.package == "sklearn":
            yield each


def _scalers_among(others: dict[Any, Any], network: Network, name: str) -> Iterator[tuple[str, str]]:
    """A scaler that is saved with a model which has none of its own was surely used with it."""
    for key, entry in others.items():
        with as_damage(f"entry {excerpt(key)}"):
            stages: list[Fitted] = [stage for each in _estimators(entry) for stage in stages_of(each)]
            if not any(stage.kind in SCALERS for stage in all_stages(stages)):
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
    if stranger := next(_estimators(found), None):
        raise UsageError(f"It holds {stranger!r}, but no MLP. For a transformer, use {option('preprocess')}.")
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
