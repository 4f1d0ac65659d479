import numpy as np
import pytest

import flatnet
from tests.graphs import Graph, assert_imports_right, runtime
from tests.helpers import cli, write


def test_several_outputs():
    graph = Graph()
    trunk = graph.Relu(graph.dense(graph.x))
    policy, value = graph.dense(trunk), graph.dense(trunk, 4, 1)
    label, other = graph.ArgMax(policy, axis=1), graph.Erf(value)
    assert_imports_right(graph, graph.save(graph.Identity(graph.x), label, graph.Softmax(policy), other), 2)
    path = graph.save(policy, value)
    assert f"{policy}, {value}. Choose one with --graph-output" in cli("convert", path, "net.json", status=2).stderr
    assert_imports_right(graph, path, 1, graph_output=value)
    cli("convert", path, "value.json", "--graph-output", value)
    cli("verify", "value.json", path, "--graph-output", value)


def test_a_policy_as_unity_ml_agents_writes_it():
    graph = Graph(opset=9)
    graph.input("action_masks", ["N", 1])
    seen = graph.Clip(graph.Div(graph.Sub(graph.x, graph.w(4)), graph.Sqrt(abs(graph.w(4)))), min=-5.0, max=5.0)
    sums = graph.dense(graph.Concat(seen, axis=1))
    mean = graph.dense(graph.Mul(sums, graph.Sigmoid(sums)), 4, 2)
    sample = graph.Add(mean, graph.Mul(graph.RandomNormalLike(mean), graph.Exp(graph.w(1, 2))))
    actions = [graph.Div(graph.Clip(each, min=-3.0, max=3.0), 3.0) for each in (sample, mean)]
    path = graph.save(graph.Identity(graph.w(1)), *actions)
    assert f"give --graph-output {actions[1]}" in cli("inspect", path, status=2).stderr
    assert_imports_right(graph, path, 2, graph_output=actions[1])
    assert "original file  passed" in cli("verify", path, "--backend", "pure", "--graph-output", actions[1]).stdout


def test_a_value_that_comes_before_a_sampled_action_is_not_the_policy_either():
    graph = Graph()
    value, mean = graph.dense(graph.x, 4, 1), graph.dense(graph.x)
    path = graph.save(value, graph.Add(mean, graph.RandomNormalLike(mean)))
    assert f"--graph-output {value}" in cli("inspect", path, status=2).stderr


def test_every_command_says_which_output_was_read():
    graph = Graph(["N", 2])
    first = graph.dense(graph.x, 2, 1)
    path, rows = graph.save(first, graph.Abs(first)), write("rows.csv", "0.5,1\n")
    for args in (["run", path, rows], ["convert", path, "a.json"], ["inspect", path], ["plot", path, "-o", "a.png"]):
        assert f"Read the output '{first}', and not 'abs1_0'" in cli(*args).output
    assert f"Read the output '{first}'." in cli("verify", graph.save(first), "--backend", "numpy").stdout


def test_a_label_is_never_answered_with_scores_in_silence():
    graph = Graph()
    logits = graph.dense(graph.x)
    shares = graph.Softmax(logits)
    label = graph.ArgMax(shares, axis=1)
    said = cli("inspect", graph.save(label, shares), "--graph-output", label, status=2).stderr
    assert f"give --graph-output {shares}" in said
    assert f"'{label}' is a label" in cli("convert", graph.save(label), "a.json").stderr
    assert flatnet.load(graph.save(label), graph_output=shares) == flatnet.load("a.json")


def test_labels_of_different_heads_are_different_outputs():
    graph = Graph()
    labels = [graph.ArgMax(head, axis=1) for head in graph.Split(graph.dense(graph.x), axis=1, outputs=2)]
    assert f"{labels[0]}, {labels[1]}. Choose one" in cli("inspect", graph.save(*labels), status=2).stderr


def assert_predicts_as_the_runtime(graph, *outputs):
    """The first output is the label."""
    path, rows = graph.save(*outputs), 9 * graph.w(40, 4)
    wanted = runtime(path).run(None, {"x": rows})[0].reshape(40, -1)
    assert flatnet.prepare(flatnet.load(path)).predict(rows).reshape(40, -1).tolist() == wanted.tolist()
    assert len(np.unique(wanted)) > 1


def binarized(graph, scores, threshold):
    label = graph.Binarizer(scores, threshold=threshold)
    graph.nodes[-1].domain = "ai.onnx.ml"
    return label


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("cut", ["Binarizer", "Greater"])
def test_a_threshold_in_the_graph(cut, width):
    graph = Graph()
    logits = graph.dense(graph.x, 4, width)
    shares = graph.Sigmoid(logits)
    label = binarized(graph, shares, 0.8) if cut == "Binarizer" else graph.Greater(shares, 0.8)
    for outputs in ([label], [label, shares], [label, logits]):
        assert_predicts_as_the_runtime(graph, *outputs)


@pytest.mark.parametrize("last", [0, 1])
def test_ties_go_as_the_graph_says(last):
    graph = Graph()
    assert_predicts_as_the_runtime(
        graph, graph.ArgMax(graph.Min(graph.dense(graph.x), 0.5), axis=1, select_last_index=last)
    )


def test_an_argmax_within_groups():
    graph = Graph()
    assert_predicts_as_the_runtime(graph, graph.ArgMax(graph.Reshape(graph.dense(graph.x, 4, 6), [-1, 2, 3]), axis=2))


@pytest.mark.parametrize("labels", [[30, 10, 20, 40], [5, 5, 9, 9], np.array(["a", "b", "c", "d"], object)])
def test_labels_that_are_looked_up_before_a_softmax(labels):
    graph = Graph()
    logits = graph.dense(graph.x)
    assert_predicts_as_the_runtime(graph, graph.Gather(labels, graph.ArgMax(logits, axis=1)), graph.Softmax(logits))


@pytest.mark.parametrize(
    "label",
    [
        lambda graph, scores: graph.ArgMax(scores),  # Down the rows.
        lambda graph, scores: graph.Add(graph.ArgMax(scores, axis=1), [1]),
        lambda graph, scores: graph.ArgMin(scores, axis=1),
        lambda graph, scores: graph.ArgMax(graph.Add(scores, graph.w(4)), axis=1),
        lambda graph, scores: graph.Less(graph.Sigmoid(scores), 0.8),
    ],
)
def test_a_label_that_is_not_followed_is_not_replaced_by_the_largest_score(label):
    graph = Graph()
    scores = graph.dense(graph.x)
    path, rows = graph.save(scores, label(graph, scores)), write("rows.csv", "1,2,3,4\n")
    assert "predicts no class" in cli("run", path, rows).stderr
    cli("run", path, rows, "--predict", status=2)
