import flatnet
from tests.graphs import Graph, assert_imports_right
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
