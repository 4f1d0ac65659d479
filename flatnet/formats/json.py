"""JSON: flatnet's self-describing file, RTNeural's, and any nesting of lists of numbers."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flatnet.activations.activation import FIRST_ACTIVATIONS
from flatnet.activations.definitions import DEFINITIONS
from flatnet.base.arrays import FLOAT64, Array, as_dtype, cast
from flatnet.base.errors import ModelError
from flatnet.base.text import BOM, decode, is_text, json_numbers, parse_json
from flatnet.base.wording import excerpt, listing
from flatnet.formats import rtneural
from flatnet.formats.description import FIRST_VERSIONS, description_of, with_description
from flatnet.formats.json_operations import KINDS, describe_plain, operations_text, read_operations, read_steps
from flatnet.formats.nested_numbers import numbers_within
from flatnet.interfaces.format import Arrays, Format
from flatnet.network.network import Network
from flatnet.network.sizes import as_sizes

VERSION = 3
_COMMON_FIELDS = ("format", "version", "dtype")
_FLAT_FIELDS = ("sizes", "activations", "input_steps", "output_steps", "params")
_REMARKS = ("name", "description", "comment", "note", "notes", "remarks", "source", "author", "license", "metadata")


class JsonFormat(Format):
    name = "json"
    description = "The self-describing file; also reads nested lists, and RTNeural's models"
    suffixes = (".json",)
    activations = tuple(DEFINITIONS)
    operations = KINDS
    keeps_names = keeps_decision = keeps_encoder = True

    def recognises(self, head: bytes) -> bool:
        return is_text(head) and re.match(rb'[\s\[]*\{\s*"', head.removeprefix(BOM)) is not None

    def read(self, path: Path, output: str | None = None) -> Network | Arrays:
        text = decode(path.read_bytes(), "The file", ModelError)
        document = parse_json(text, "The file", ModelError)
        if isinstance(document, dict):
            fields = {key.strip().lower(): value for key, value in document.items()}
            if fields.get("format") == "flatnet" or {"sizes", "params"} <= fields.keys():
                if len(fields) < len(document):
                    raise ModelError("Two fields differ only in letter case. Remove one.")
                return _described(fields)
            if document.keys() >= rtneural.FIELDS:
                return rtneural.read_rtneural(document)
        named = numbers_within(document, "", 0)
        return Arrays(named, ordered=True, mentions_activations=re.search("[aA]ctiv|ACTIV", text) is not None)

    def write(self, network: Network, path: Path) -> None:
        is_first = network.is_plain and all(each.name in FIRST_ACTIVATIONS for each in network.activations)
        description = description_of(network)
        version = max([1 if is_first else 2, *(FIRST_VERSIONS[field] for field in description)])
        fields: dict[str, Any] = {"format": "flatnet", "version": version, **description}
        fields |= describe_plain(network) if network.is_plain else {"dtype": network.dtype.name}
        with path.open("wb") as file:
            file.write(b"{\n")
            for key, value in fields.items():
                if key == "encoder":
                    columns = ",\n".join(f"    {json.dumps(column)}" for column in value)
                    file.write(f'  "{key}": [\n{columns}\n  ],\n'.encode())
                elif value:
                    file.write(f'  "{key}": {json.dumps(value)},\n'.encode())
            if network.is_plain:
                file.write(b'  "params": [')
                file.writelines(vector_text(network.params, b", "))
                file.write(b"]")
            else:
                file.write(b'  "operations": ')
                file.writelines(operations_text(network.operations, "  "))
            file.write(b"\n}\n")


class JsonListFormat(Format):
    name = "json-list"
    description = "A bare JSON list"
    suffixes = (".json",)
    keeps_dtype = False

    def read(self, path: Path, output: str | None = None) -> Network | Arrays:
        return JsonFormat().read(path)

    def write_flat(self, params: Array, path: Path) -> None:
        with path.open("wb") as file:
            file.write(b"[")
            file.writelines(vector_text(params, b", "))
            file.write(b"]\n")


def vector_text(params: Array, separator: bytes) -> Iterator[bytes]:
    """Write a vector piece by piece. Float32 is widened first, so that it reads back exactly in either dtype."""
    piece = 2**16
    for start in range(0, len(params), piece):
        numbers = json_numbers(params[start : start + piece].astype(FLOAT64))[1:-1].replace(b",", separator)
        yield separator + numbers if start else numbers


def _described(fields: dict[str, Any]) -> Network | Arrays:
    version = _whole(fields.get("version", VERSION if fields.keys() & {"operations", *FIRST_VERSIONS} else 1))
    if type(version) is not int or version < 1:
        raise ModelError(f"The format version is {excerpt(version)}, but a positive integer was expected.")
    if version > VERSION:
        raise ModelError(f"This is format version {version}, but this flatnet reads up to {VERSION}. Upgrade flatnet.")
    has_operations = "operations" in fields and version > 1
    known: tuple[str, ...] = _COMMON_FIELDS + (("operations",) if has_operations else _FLAT_FIELDS)
    known += tuple(field for field, first in FIRST_VERSIONS.items() if first <= version)
    if unknown := [excerpt(key) for key in fields if key not in known + _REMARKS]:
        raise ModelError(
            f"flatnet does not know the field {listing(unknown)}, and will not ignore what may change the results. "
            f"The fields are {', '.join(known)}; anything else can go under metadata."
        )
    dtype = as_dtype(str(fields.get("dtype", "float64")))
    if has_operations:
        operations = read_operations(fields["operations"], "operations", dtype)
        return with_description(Network.from_operations(operations), fields)
    sizes, parts = (
        as_sizes(list(map(_whole, _list(fields, "sizes")))),
        numbers_within(fields.get("params"), "params", 1),
    )
    parts = {name: cast(part, dtype, "params") for name, part in parts.items()}
    if not fields.keys() & {"activations", "input_steps", "output_steps", *FIRST_VERSIONS}:
        return Arrays(parts, ordered=True, sizes=sizes)
    if list(parts) != ["params"]:
        raise ModelError("The field params must be one flat list of numbers.")
    activations = _list(fields, "activations") if "activations" in fields else None
    before, after = (read_steps(fields.get(key, []), key) for key in ("input_steps", "output_steps"))
    return with_description(Network(sizes, parts["params"], activations, before, after, copy=False), fields)


def _whole(number: Any) -> Any:
    """JSON has one kind of number, and some writers give every one a decimal point."""
    return int(number) if isinstance(number, float) and number.is_integer() else number


def _list(fields: dict[str, Any], key: str) -> list[Any]:
    entries = fields.get(key, [])
    if not isinstance(entries, list):
        raise ModelError(f"The field {key} must be a list, not {excerpt(entries)}.")
    return entries
