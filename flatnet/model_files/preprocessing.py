"""Put the user's categories and transformers in front of a network."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import combinations
from numbers import Real

import numpy as np

from flatnet.base.arrays import FLOAT64, Array, DType
from flatnet.base.errors import FlatnetError, UnsupportedError, UsageError
from flatnet.base.option_names import option
from flatnet.base.wording import excerpt
from flatnet.compute.numpy_operations import apply
from flatnet.importing.chains.chain import Link, Select, sparing_short_rows
from flatnet.importing.chains.folding import as_operations, tidied
from flatnet.importing.chains.reordering import behind
from flatnet.importing.columns.assembling import assembled
from flatnet.importing.columns.features import Feature, looked_up
from flatnet.importing.columns.replaying import replayed
from flatnet.importing.estimators.fitted import Fitted, as_damage
from flatnet.importing.estimators.lacks import MODELS, refuse_lacks
from flatnet.importing.estimators.structure import columns_of, stages_of
from flatnet.importing.estimators.transformers import transformed
from flatnet.interfaces.backend import Forward
from flatnet.model_files.categories import Categories
from flatnet.model_files.feature_table import FeatureTable, Transformer
from flatnet.model_files.scaling import is_far_out
from flatnet.model_files.side_files import Saved
from flatnet.network.input_rules import InputRules
from flatnet.network.names import listed_names
from flatnet.network.network import Network
from flatnet.network.steps import Clip


def preprocessed(network: Network, given: Sequence[Saved], categories: Categories) -> tuple[Network, Forward]:
    """Return the whole, and the function from its inputs to those of ``network``."""
    if network.input_rules.integer_types:
        raise UnsupportedError("The model casts its inputs to whole numbers, so it takes no preprocessing.")
    stages = list(map(_stages, given))
    with _about([saved for saved, own in zip(given, stages, strict=True) if own]):
        refuse_lacks([stage for own in stages for stage in own])
    acting = [
        (saved, own) for saved, own in zip(given, stages, strict=True) if own or isinstance(saved.contents, Mapping)
    ]
    transformers = [each for saved, own in acting if (each := _transformer(saved, own))]
    if not (transformers or categories):
        return network, lambda batch: batch
    table = FeatureTable(network)
    table.add_categories(categories, [name for each in transformers for name in each.names or ()])
    for transformer in transformers:
        table.add(transformer)
    features = table.for_network()
    if network.encoder:
        features = replayed(network.encoder, features)
    columns, is_ordered = table.raw_columns(features)
    encoder, chain = assembled(features, columns)
    links = chain.links_since(None)
    whole = _behind(links, network, network.dtype)
    _refuse_repeated_scaling(whole, len(whole.input_steps) - len(network.input_steps))
    whole = _behind(links, network, FLOAT64) if is_far_out(whole.input_steps) else whole
    whole = whole.with_encoder(encoder).with_names(None if table.is_by_position else columns, network.output_names)
    whole = whole.with_decision(network.recorded_decision).with_input_rules(InputRules(needs_names=not is_ordered))
    return whole, partial(_through, links)


def _behind(links: list[Link], network: Network, dtype: DType) -> Network:
    return Network.from_operations(sparing_short_rows(behind(links, network, dtype).operations, dtype))


def _through(links: list[Link], batch: Array) -> Array:
    for link in links:
        if isinstance(link, Select):
            batch = batch[:, link.features]
        else:
            batch = apply(batch, list(as_operations(tidied([link], fold=False), FLOAT64)))
    return batch


def _refuse_repeated_scaling(whole: Network, added: int) -> None:
    steps = [(place, step) for place, step in enumerate(whole.input_steps) if not isinstance(step, Clip)]
    for (place, step), (_, later) in combinations(steps, 2):
        is_neutral = np.allclose(step.values, 0) or np.allclose(step.values, 1)
        is_repeated = step.kind == later.kind and np.allclose(step.values, later.values, rtol=1e-6, atol=0)
        if place < added and is_repeated and not is_neutral:
            raise UsageError(
                f"The same scaler would be applied twice: {option('preprocess')} repeats it, or the model holds it."
            )


@contextmanager
def _about(given: Sequence[Saved]) -> Iterator[None]:
    """Put these files' names before any error, in place of the model's."""
    try:
        with as_damage("transformer"):
            yield
    except FlatnetError as error:
        error.file = ", ".join(dict.fromkeys(saved.title for saved in given))
        raise


def _stages(saved: Saved) -> list[Fitted]:
    if isinstance(saved.contents, Mapping):  # A column's own table of categories and numbers.
        return []
    with _about([saved]):
        stages = stages_of(saved.contents)
        has_model = any(stage.kind in MODELS for stage in stages)
        if saved.is_entry and (has_model or columns_of(stages).width != 1):
            raise UsageError(
                f"It is a dict, whose entry {excerpt(saved.column)} is not a transformer of one column. "
                f"Give each entry that the model needs by itself, as {option('preprocess', 'FILE#KEY')}."
            )
        if has_model:
            raise UsageError(f"It holds a model, but {option('preprocess')} takes transformers.")
    return stages


def _transformer(saved: Saved, stages: list[Fitted]) -> Transformer | None:
    """Return None for one that takes no columns, as a VecNormalize that leaves the observations alone."""
    with _about([saved]):
        width, names = columns_of(stages) if stages else (1, None)
        if saved.column is not None:
            names = [saved.column] if width == 1 else list(listed_names(saved.column, "input"))
            if width not in (None, len(names)):
                raise UsageError(f"It takes {width} columns, but was given for {excerpt(saved.column)}.")
        elif width is None and stages[0].kind != "VecNormalize":
            raise UsageError(f"The {stages[0].kind} is not fitted, so it does not say how many columns it takes.")
    width = len(names) if names else width
    return Transformer(saved.title, partial(_applied, saved, stages), width, names) if width else None


def _applied(saved: Saved, stages: list[Fitted], features: list[Feature]) -> list[Feature]:
    with _about([saved]):
        if stages:
            return transformed(features, stages)
        if not all(isinstance(number, Real) for number in saved.contents.values()):
            raise UsageError(f"For {excerpt(saved.column)}, it has a dict that does not give each category a number.")
        return [looked_up(features[0], ((category, float(number)) for category, number in saved.contents.items()))]
