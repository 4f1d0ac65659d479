"""Hold a node to its operator's specification, and hand it to the function that understands it."""

import inspect
from collections.abc import Callable, Set
from functools import cache, lru_cache
from typing import Any, cast

from onnx import AttributeProto, defs

from flatnet.chains.chain import NotAChainError
from flatnet.core.wording import counted, listing
from flatnet.formats.onnx.graph import STANDARD_DOMAINS, Node

_signature = cache(inspect.signature)


def call(handler: Callable[..., Any], node: Node, *operands: Any) -> Any:
    """Pass the node's attributes as keywords. Those that the handler does not name are refused."""
    signature = _signature(handler)
    _require_known(node, {name for name, each in signature.parameters.items() if each.kind is each.KEYWORD_ONLY})
    given = list(operands)
    while given and given[-1] is None:
        given.pop()
    try:
        signature.bind(*given)
    except TypeError:
        raise NotAChainError(f"has {counted(sum(map(bool, node.inputs)), 'input')}, the wrong number") from None
    return handler(*given, **node.attributes)


def check_attributes(node: Node, opset: int, *, strictly: bool) -> None:
    """Unless ``strictly``, an attribute from another opset is left to the handler, since its meaning is plain."""
    if node.proto is None or not node.attributes:
        return
    domain = "" if node.proto.domain in STANDARD_DOMAINS else node.proto.domain
    kinds = _attribute_kinds(node.proto.op_type, domain, opset)
    if strictly:
        _require_known(node, kinds.keys())
    for attribute in node.proto.attribute:
        found = AttributeProto.AttributeType.Name(attribute.type)
        wanted = kinds.get(attribute.name, found)
        if found == "UNDEFINED" or (found != wanted and (found, wanted) != ("INT", "FLOAT")):
            raise NotAChainError(f"has the attribute {attribute.name} with the wrong type, {found}")


def _require_known(node: Node, known: Set[str]) -> None:
    if unknown := node.attributes.keys() - known:
        raise NotAChainError(f"has the attribute {listing(sorted(unknown))}, which flatnet does not know")


@lru_cache
def _attribute_kinds(operator: str, domain: str, opset: int) -> dict[str, str]:
    opset = min(opset, defs.onnx_opset_version())
    attributes = defs.get_schema(operator, opset, domain).attributes if defs.has(operator, opset, domain) else {}
    return {name: AttributeProto.AttributeType.Name(cast(int, each.type)) for name, each in attributes.items()}
