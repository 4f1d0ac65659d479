"""Hand a node to the function that understands it."""

import inspect
from collections.abc import Callable, Set
from functools import cache
from typing import Any

from flatnet.base.wording import counted, listing
from flatnet.importing.chains.chain import NotAChainError
from flatnet.importing.graphs.graph import Node

_signature = cache(inspect.signature)


def call(handler: Callable[..., Any], node: Node, *operands: Any) -> Any:
    """Pass the node's attributes as keywords. Those that the handler does not name are refused."""
    signature = _signature(handler)
    require_known(node, {name for name, each in signature.parameters.items() if each.kind is each.KEYWORD_ONLY})
    given = list(operands)
    while given and given[-1] is None:
        given.pop()
    try:
        signature.bind(*given)
    except TypeError:
        raise NotAChainError(f"has {counted(sum(map(bool, node.inputs)), 'input')}, the wrong number") from None
    return handler(*given, **node.attributes)


def require_known(node: Node, known: Set[str]) -> None:
    if unknown := node.attributes.keys() - known:
        raise NotAChainError(f"has the attribute {listing(sorted(unknown))}, which flatnet does not know")
