"""Choose which of a graph's outputs is the network."""

from flatnet.base.errors import UnsupportedError, UsageError, unknown_name
from flatnet.base.option_names import option
from flatnet.base.wording import excerpt, listing
from flatnet.importing.graphs.columns import column_inputs
from flatnet.importing.graphs.evaluation import carrying_nodes
from flatnet.importing.graphs.graph import DENSE, Graph, Node
from flatnet.importing.graphs.label_tails import with_own_decision
from flatnet.importing.graphs.routes import Route, find_route
from flatnet.interfaces.format import Reading

_CHOOSING = ("Split", "Slice", "Gather")
_NO_LAYER = "It has no dense layer between an input and an output."


def read_graph(graph: Graph, asked: str | None) -> Reading:
    name, found = choose_output(graph, asked)
    network, notes = with_own_decision(found.network(), graph, name, found)
    return Reading(
        network.with_names(inputs=column_inputs(graph, found)),
        notes=(*_notes_on(graph, name, found), *notes),
        output=name,
        is_label=graph.scores(name)[1],
        inputs=tuple(found.starts),
        folded=found.folded,
        input_widths=tuple(flow.places.size // flow.rows for flow in found.starts.values()),
    )


def choose_output(graph: Graph, asked: str | None) -> tuple[str, Route]:
    """Take the output that was asked for, or else the only chain, provided that no other output comes before it."""
    if asked is not None:
        _check_choice(graph, asked)
    names = [asked] if asked else [name for name in graph.outputs if _is_computed(graph, name)]
    routes: dict[str, Route] = {}
    refusals: dict[str, UnsupportedError] = {}
    seen: set[str] = set()
    behind_seen: set[str] = set()
    tails = {name: graph.scores(name) for name in names}
    # Labels come last, so that one is dropped when the numbers behind it are an output too.
    for name, (tensor, is_label) in sorted(tails.items(), key=lambda item: item[1][1]):
        try:
            nodes = graph.nodes_behind(tensor)
            carrying = carrying_nodes(graph, nodes, tensor)
            used = {name for node in carrying for name in node.data_inputs}
            head = _head(carrying, used | {tensor})
            if not head:
                raise UnsupportedError(_NO_LAYER)
            if graph.original(tensor) not in seen and not (is_label and head[-1] in behind_seen):
                routes[name] = find_route(graph, nodes, [name for name in graph.inputs if name in used], tensor)
                seen.add(graph.original(tensor))
                behind_seen.update(head)
        except UnsupportedError as error:
            refusals[name] = error
    if not routes:
        raise next((refusals[name] for name in names), UnsupportedError(_NO_LAYER))
    if len(routes) > 1:
        scores = [tails[name][0] for name in routes if tails[name][1]]
        labels = f" For a label, give the scores behind it: {listing(scores, 20)}." if scores else ""
        raise UsageError(
            f"Several outputs are dense chains: {listing(routes, 20)}. "
            f"Choose one with {option('graph_output')}.{labels}"
        )
    ((chosen, found),) = routes.items()
    if earlier := next((name for name in names[: names.index(chosen)] if name in refusals), None):
        raise UsageError(
            f"Its output {excerpt(earlier)} cannot be read. {refusals[earlier]} A later output can, but may be "
            "something else, such as a policy's value. "
            f"To read that one, give {option('graph_output', _choice(graph, chosen))}."
        )
    if refusals and _may_be_a_value(graph, chosen, found):
        raise UsageError(
            f"Only its output {excerpt(chosen)} can be read, and that may be a policy's value, not its action. "
            f"To read it all the same, give {option('graph_output', _choice(graph, chosen))}."
        )
    return chosen, found


def _may_be_a_value(graph: Graph, name: str, found: Route) -> bool:
    samples = any(node.operator.startswith(("Random", "Multinomial")) for node in graph.producers.values())
    return found.chain.width == 1 and (samples or "value" in name.lower())


def _check_choice(graph: Graph, asked: str) -> None:
    """A label may not be asked for, since a network gives scores. The tensor that holds those may."""
    tails = {name: graph.scores(name) for name in graph.outputs}
    choices = [tensor if is_label else name for name, (tensor, is_label) in tails.items()]
    if asked in choices:
        return
    if asked not in graph.outputs:
        raise unknown_name("graph output", asked, dict.fromkeys(choices))
    raise UsageError(
        f"Its output {excerpt(asked)} is a label, but a network gives the scores that the label is chosen from. "
        f"For those, give {option('graph_output', _choice(graph, asked))}."
    )


def _notes_on(graph: Graph, chosen: str, found: Route) -> tuple[str, ...]:
    notes = []
    if others := [excerpt(name) for name in graph.outputs if name != chosen]:
        notes.append(f"Read the output {excerpt(chosen)}, and not {listing(others)}.")
    if graph.scores(chosen)[1]:
        notes.append(f"The output {excerpt(chosen)} is a label. The network gives the scores that it is chosen from.")
    return tuple(notes)


def _choice(graph: Graph, output: str) -> str:
    """What to give to --graph-output for an output's numbers."""
    tensor, is_label = graph.scores(output)
    if not is_label:
        return output
    tails = {name: graph.scores(name) for name in graph.outputs}
    same = (name for name, (scores, is_label) in tails.items() if not is_label and graph.same(scores, tensor))
    return next(same, tensor)


def _is_computed(graph: Graph, output: str) -> bool:
    """Constants, such as a version number, and inputs that are handed back as they came, are nobody's network."""
    tensor = graph.original(output)
    if tensor in graph.inputs:
        return False
    try:
        return any(name in graph.inputs for node in graph.nodes_behind(tensor) for name in node.inputs)
    except UnsupportedError:
        return True


def _head(nodes: list[Node], used: set[str]) -> list[str]:
    """List what an output takes from its last dense layer: that layer's output, and each part then chosen of it."""
    head: list[str] = []
    for node in nodes:
        if node.operator in DENSE:
            head = [node.outputs[0]]
        elif head and node.operator in _CHOOSING:
            head += [name for name in node.outputs if name in used]
    return head
