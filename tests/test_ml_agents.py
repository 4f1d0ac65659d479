"""Discrete policies, in the form that Unity's ML-Agents exports."""

from pathlib import Path

import numpy as np
import pytest

import flatnet
from tests.graphs import Graph, runtime
from tests.helpers import cli


def save_policy(sizes, allowed=1.0, has_continuous=False):
    g = Graph(opset=9)
    g.input("action_masks", ("N", sum(sizes)))
    hidden, shares, start = g.Tanh(g.dense(g.x)), [], 0
    for size in sizes:
        mask = g.Slice("action_masks", axes=[1], starts=[start], ends=[start := start + size])
        penalty = g.Mul(g.Add(g.Mul(mask, -1.0), allowed), 1e8)
        shares.append(g.Softmax(g.Sub(g.Mul(g.dense(hidden, 4, size), mask), penalty), axis=1))
    drawn = g.Concat(*(g.Multinomial(g.Log(each)) for each in shares), axis=1)
    best = g.Concat(*(g.ArgMax(each, axis=1) for each in shares), axis=1)
    outputs = {drawn: "discrete_actions", best: "deterministic_discrete_actions"}
    if has_continuous:
        outputs[g.dense(hidden, 4, 2)] = "deterministic_continuous_actions"
    model = g.model(*outputs)
    for port in model.graph.output:
        port.name = outputs[port.name]
        port.ClearField("type")
    for node in model.graph.node:
        node.output[0] = outputs.get(node.output[0], node.output[0])
    Path("agent.onnx").write_bytes(model.SerializeToString())
    return g.w(30, 4)


@pytest.mark.parametrize("sizes", [[4], [3, 2, 5]])
def test_the_best_action_of_each_branch(sizes):
    rows = save_policy(sizes)
    feeds = {"x": rows, "action_masks": np.ones((30, sum(sizes)), "float32")}
    (wanted,) = runtime("agent.onnx").run(["deterministic_discrete_actions"], feeds)
    assert "Ran original file" in cli("convert", "agent.onnx", "net.json").output
    assert flatnet.prepare(flatnet.load("net.json")).predict(rows).reshape(30, -1).tolist() == wanted.tolist()


def test_a_policy_with_both_kinds_of_action_asks_which():
    save_policy([3, 2], has_continuous=True)
    assert "discrete_logits, deterministic_continuous_actions" in cli("inspect", "agent.onnx", status=2).stderr
    assert flatnet.load("agent.onnx", graph_output="deterministic_discrete_actions").decision.groups == (3, 2)
    assert flatnet.load("agent.onnx", graph_output="deterministic_continuous_actions").decision.kind == "none"


def test_another_choice_of_action_is_refused():
    save_policy([3])
    Path("agent.onnx").write_bytes(Path("agent.onnx").read_bytes().replace(b"ArgMax", b"ArgMin"))
    assert "not a chain of dense layers" in cli("inspect", "agent.onnx", status=2).stderr


def test_another_use_of_the_masks_is_refused():
    save_policy([3], allowed=2.0)
    assert "not a chain of dense layers" in cli("inspect", "agent.onnx", status=2).stderr
