"""Compare two models of which either has an encoder. Their inputs may differ, so they are run on raw rows."""

from dataclasses import replace

import numpy as np

from flatnet.base.arrays import FLOAT64, Array
from flatnet.base.errors import DataError, ModelError
from flatnet.comparison.pairs import Other, compare
from flatnet.compute.numpy_operations import apply
from flatnet.compute.probes import in_blocks, network_probes
from flatnet.compute.raw_probes import raw_probes
from flatnet.network.input_rules import NO_RULES
from flatnet.network.inputs import as_inputs, input_rows, raw_rows
from flatnet.network.network import Network
from flatnet.verification.one_model import Checks, verify_network
from flatnet.verification.report import Result
from flatnet.verification.runners import Precision, Runner
from flatnet.verification.tally import FixedTolerance


def compare_raw(
    network: Network, other: Other, rows: Array | None, fixed: FixedTolerance | None
) -> tuple[Result, bool]:
    """As `compare`. Behind the same encoder, the two get its whole hunt for differences."""
    second = other.network
    if second is None:
        assert other.runtime is not None
        return _on_rows(network, other.runtime, rows, fixed), False
    if (second.column_count, second.sizes[-1]) != (network.column_count, network.sizes[-1]):
        raise ModelError(
            f"{other.name} takes {second.column_count} columns to {second.sizes[-1]} outputs, but the first model "
            f"takes {network.column_count} to {network.sizes[-1]}. They cannot be compared."
        )
    pair = [each.with_input_rules(NO_RULES) for each in (network, second)]
    dtype = min(each.dtype for each in pair)
    try:
        if rows is None:
            rows = np.concatenate(
                [raw_probes(each, network_probes(each, dtype), dtype).astype(object) for each in pair]
            )
        for each, name in zip(pair, ("the first model", other.name), strict=True):
            for block in in_blocks(rows, *pair):
                input_rows(block, each, FLOAT64, f"For {name}, a batch")
    except DataError as error:
        return Result(other.name, "other", "failed", reason=f"they accept other rows. {error}"), False

    def forward(batch: Array) -> Array:
        return apply(input_rows(batch, pair[1], FLOAT64), pair[1].astype(FLOAT64).operations)

    runner = Runner(other.name, "other", Precision(dtype, narrowed=True), forward)
    result = _on_rows(network, runner, raw_rows(rows, pair[0], "The batch"), fixed)
    if result.status != "passed" or second.encoder != network.encoder:
        return result, False
    inputs = None if fixed is None else as_inputs(rows, network)
    found, is_weak = compare(network.with_encoder(None), Other(other.name, second.with_encoder(None)), inputs, fixed)
    return (replace(found, worst=None, reason=_UNDER_ENCODER) if found.status == "failed" else found), is_weak


_UNDER_ENCODER = "the encoders are the same, but the networks behind them differ"


def _on_rows(network: Network, runner: Runner, rows: Array | None, fixed: FixedTolerance | None) -> Result:
    report = verify_network(network, Checks(rows, backends=(), files=[runner], fixed=fixed))
    return next(result for result in report.results if result.kind == "other")
