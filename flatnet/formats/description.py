"""What a network records besides its arithmetic, as plain data. The JSON file and ONNX's metadata both hold this."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from flatnet.base.errors import ModelError
from flatnet.base.wording import excerpt
from flatnet.network.decision import Decision
from flatnet.network.encoder import Encoder
from flatnet.network.input_rules import NO_RULES, InputRules
from flatnet.network.network import Network

FIRST_VERSIONS = {"input_names": 2, "output_names": 2, "encoder": 3, "input_rules": 3, "decision": 3}
"""Each field, and the version of the JSON file that brought it."""


def description_of(network: Network) -> dict[str, Any]:
    """Leave out whatever a reader would assume anyway."""
    description = {
        "input_names": network.input_names,
        "output_names": network.output_names,
        "encoder": network.encoder and network.encoder.to_json(),
        "input_rules": None if network.input_rules == NO_RULES else network.input_rules.to_json(),
        "decision": None if network.decision == network.usual_decision else network.decision.to_json(),
    }
    return {field: value for field, value in description.items() if value is not None}


def with_description(network: Network, description: Mapping[str, Any]) -> Network:
    """Fields that are missing or null leave the network as it is."""
    given = {field: description[field] for field in FIRST_VERSIONS if description.get(field) is not None}
    for field in given.keys() & {"input_names", "output_names"}:
        if not isinstance(given[field], list):
            raise ModelError(f"The field {field} must be a list, not {excerpt(given[field])}.")
    if "encoder" in given:
        network = network.with_encoder(Encoder.from_json(given["encoder"], network.sizes[0]))
    network = network.with_names(given.get("input_names", ...), given.get("output_names", ...))
    if "input_rules" in given:
        network = network.with_input_rules(_record(InputRules, "input_rules", given["input_rules"]))
    if "decision" in given:
        network = network.with_decision(_record(Decision, "decision", given["decision"]))
    return network


def _record[Record: (Decision, InputRules)](kind: type[Record], field: str, entry: Any) -> Record:
    try:
        return kind(**entry)
    except TypeError, OverflowError:
        known = ", ".join(each.name for each in fields(kind))
        raise ModelError(f"The field {field} is {excerpt(entry, 80)}, but must be an object of {known}.") from None
