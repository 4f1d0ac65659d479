"""Add the comparison with a second model to the report on the first."""

from dataclasses import replace

from flatnet.base.arrays import Array
from flatnet.comparison.aligning import in_order_of
from flatnet.comparison.pairs import Other, compare
from flatnet.comparison.raw_pairs import compare_raw
from flatnet.network.network import Network
from flatnet.verification.one_model import Checks, verify_network, weakness_notes
from flatnet.verification.report import Report, Result
from flatnet.verification.tally import FixedTolerance


def with_comparison(report: Report, network: Network, other: Other, checks: Checks) -> Report:
    other, matching_notes = in_order_of(network, other)
    is_raw = network.encoder or (other.network and other.network.encoder)
    comparison, is_weak = (compare_raw if is_raw else compare)(network, other, checks.inputs, checks.fixed_for_runners)
    rows = None if is_raw and comparison.status == "failed" else checks.inputs  # The other may not accept them.
    results = [*report.results, *_runtime_results(other, rows, checks.fixed_for_runners), comparison]
    results.sort(key=lambda result: result.kind == "expected")
    notes = (*weakness_notes([other.name] if is_weak else []), *report.notes, *matching_notes)
    return replace(report, results=tuple(results), notes=notes)


def _runtime_results(other: Other, inputs: Array | None, fixed: FixedTolerance | None) -> list[Result]:
    """Hold the other file's runtime against flatnet's reading of that file, just as the first file's is held."""
    if other.network is None or other.runtime is None:
        return []
    report = verify_network(other.network, Checks(inputs, backends=(), files=[other.runtime], fixed=fixed))
    return [result for result in report.results if result.kind != "backend"]
