"""The rule from scores to a prediction: how it is given, kept, written out and checked."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import flatnet
from flatnet import Decision
from tests.fuzzing import is_foreseen
from tests.helpers import cli, write


def passing_on(width, activation="identity"):
    """A network whose sums are its inputs."""
    return flatnet.Network.from_layers([(np.eye(width), np.zeros(width), activation)])


ROWS = np.array([[0.1, 0.9, 0.9, 0.2, 0.7], [0.8, 0.3, 0.1, 0.6, 0.6]])
GROUPS = passing_on(5).with_decision(Decision("groups", groups=[3, 2]))
MULTI_LABEL = passing_on(5).with_decision(Decision("multi_label", threshold=0.6))
SIGMOID = passing_on(1, "sigmoid")


@pytest.mark.parametrize("file", ["m.json", "m.onnx"])
@pytest.mark.parametrize(
    ("decision", "wanted"),
    [
        (Decision("largest", [5, 6, 7, 8, 9]), [6, 5]),
        (Decision("largest", [True, False, True, True, True]), [False, True]),
        (Decision("largest", list("abcde"), last_wins=True), ["c", "a"]),
        (GROUPS.decision, [[1, 1], [0, 0]]),
        (Decision("groups", groups=[3, 2], last_wins=True), [[2, 1], [0, 1]]),
        (MULTI_LABEL.decision, [[0, 1, 1, 0, 1], [1, 0, 0, 0, 0]]),
    ],
)
def test_a_decision_survives_every_copy_and_both_formats(decision, wanted, file):
    network = passing_on(5).with_decision(decision).with_steps([flatnet.Shift(0)]).with_names("p,q,r,s,t")
    flatnet.convert(pickle.loads(pickle.dumps(network)), file)
    assert repr(flatnet.prepare(flatnet.load(file)).predict(ROWS).tolist()) == repr(wanted)
    assert flatnet.inspect(file).to_json()["decision"]["kind"] == decision.kind


@pytest.mark.parametrize(
    ("network", "version"),
    [
        (passing_on(1).with_decision(Decision("none")), 1),
        (passing_on(2).with_decision(Decision("largest")), 1),
        (passing_on(2).with_names(outputs=["no", "yes"]), 2),
        (passing_on(2).with_names(outputs=[0, 1]), 3),
        (passing_on(2).with_decision(Decision("none")), 3),
    ],
)
def test_json_has_the_lowest_version_that_holds_the_model(network, version):
    flatnet.save(network, "m.json")
    assert json.loads(Path("m.json").read_text())["version"] == version


def test_other_names_are_other_labels():
    network = passing_on(2).with_names(outputs=np.array([3, 7]))
    renamed = [network, network.with_names("a,b", network.output_names), network.with_names(outputs="no,yes")]
    networks = [*renamed, network.with_names(None, None)]
    assert [flatnet.prepare(each).predict([[0, 1]]).item() for each in networks] == [7, 7, "yes", 1]


def test_naming_a_regressors_outputs_gives_it_no_classes():
    flatnet.save(passing_on(2).with_decision(Decision("none")), "m.json")
    assert "no classes" in cli("run", "m.json", "x.csv", "--predict", "--output-names", "a,b", status=2).stderr


def test_a_threshold_does_not_outlive_the_scale_of_its_scores():
    assert MULTI_LABEL.with_steps((), [flatnet.Scale(100)]).decision.kind == "none"


def predicted(network, text, *options):
    flatnet.save(network, "m.json")
    return cli("run", "m.json", "-", "--predict", *options, stdin=text).stdout.split()


def test_a_single_score_takes_two_labels_and_a_threshold():
    """The sigmoids of these are 0.27, 0.62 and 0.88."""
    rows, labels = "-1\n0.5\n2\n", ["--output-names", "stay,leave"]
    assert predicted(SIGMOID, rows, *labels) == ["stay", "leave", "leave"]
    assert predicted(SIGMOID, rows, *labels, "--threshold", "0.7") == ["stay", "stay", "leave"]
    assert predicted(passing_on(1), rows, *labels, "--threshold", "1") == ["stay", "stay", "leave"]
    cli("convert", "m.json", "m.onnx", *labels, "--threshold", "1")
    write("x.csv", rows)
    cli("verify", "m.onnx", "--inputs", "x.csv", "--expected", write("y.csv", "churn\nstay\nstay\nleave\n"))
    cli("verify", "m.onnx", "--inputs", "x.csv", "--expected", write("y.csv", "stay\nleave\nleave\n"), status=1)


@pytest.mark.parametrize("activation", ["sigmoid", "softmax"])
def test_a_threshold_between_two_probabilities_is_on_the_second(activation):
    factor = 1 if activation == "sigmoid" else 0.5
    network = flatnet.Network.from_layers([([[-factor], [factor]], [0, 0], activation)]).with_names(outputs="no,yes")
    assert predicted(network, "0.5\n2\n", "--threshold", "0.7") == ["no", "yes"]


def test_a_threshold_on_several_sigmoids_is_on_each():
    assert predicted(passing_on(2, "sigmoid"), "2,2\n0.5,2\n", "--threshold", "0.7") == ["1,1", "0,1"]


@pytest.mark.parametrize(
    ("network", "threshold", "message"),
    [(passing_on(3, "softmax"), 0.5, "applies to"), (SIGMOID, 70, "no probability"), (SIGMOID, np.nan, "finite")],
)
def test_a_threshold_that_cannot_apply(network, threshold, message):
    with pytest.raises(flatnet.FlatnetError, match=message):
        flatnet.inspect(network, threshold=threshold)


@pytest.mark.parametrize(
    "decision",
    [
        "largest",
        {"kind": "smallest"},
        {"kind": "largest", "labels": [1, 2]},
        {"kind": "largest", "threshold": 0.2},
        {"kind": "largest", "ties": "last"},
        {"kind": "threshold"},
        {"kind": "multi_label", "threshold": "0.5"},
        {"kind": "multi_label", "threshold": 10**400},
        {"kind": "groups", "groups": [2, 2]},
        {"kind": "groups", "groups": [6, -1]},
    ],
)
def test_a_damaged_decision(decision):
    flatnet.save(GROUPS, "m.json")
    write("m.json", json.dumps(json.loads(Path("m.json").read_text()) | {"decision": decision}))
    with pytest.raises(flatnet.FlatnetError) as refusal:
        flatnet.load("m.json")
    assert is_foreseen(refusal.value)


READERS = {
    "y.csv": lambda path: pd.read_csv(path, header=None).to_numpy(),
    "y.json": lambda path: np.array(json.loads(Path(path).read_text()), float),
    "y.npy": np.load,
    "y.parquet": lambda path: pd.read_parquet(path).to_numpy(),
}


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize(
    ("network", "wanted"), [(GROUPS, [[1, 1], [0, 0]]), (MULTI_LABEL, [[0, 1, 1, 0, 1], [1, 0, 0, 0, 0]])]
)
def test_predictions_with_parts_are_written_and_checked(network, wanted, name):
    flatnet.save(network, "m.json")
    np.save("x.npy", ROWS)
    np.save("swapped.npy", ROWS[::-1])
    cli("run", "m.json", "x.npy", "--predict", "-o", name)
    assert READERS[name](name).tolist() == wanted
    assert "same class in 2 of 2" in cli("verify", "m.json", "--inputs", "x.npy", "--expected", name).stdout
    cli("verify", "m.json", "--inputs", "swapped.npy", "--expected", name, "--backend", "numpy", status=1)
    assert flatnet.verify(network, ROWS, wanted, "numpy").ok
    assert "labels" not in str(flatnet.verify(network, ROWS, ROWS, "numpy"))


def test_parts_beside_a_kept_column_and_in_a_row_of_nan():
    flatnet.save(GROUPS, "m.json")
    rows = "id,a,b,c,d,e\n7,0,0,1,1,0\n8,nan,0,0,0,0\n"
    lines = cli("run", "m.json", "-", "--predict", "--keep", "id", stdin=rows).stdout.split()
    assert lines == ["id,prediction_1,prediction_2", "7,2,0", "8,nan,nan"]
    assert flatnet.prepare(GROUPS).predict([[np.nan] * 5]).tolist() == [[None, None]]


@pytest.mark.parametrize("labels", [[3, 7], [False, True], [0.5, 2.0]])
def test_labels_keep_their_type_in_outputs_that_have_types(labels):
    flatnet.save(SIGMOID.with_names(outputs=labels), "m.json")
    for name in ("y.json", "y.parquet"):
        cli("run", "m.json", "-", "--predict", "-o", name, stdin="-1\n1\n")
    written = json.loads(Path("y.json").read_text()), pd.read_parquet("y.parquet").prediction.tolist()
    assert repr(written) == repr((labels, labels))


def test_what_cannot_hold_a_decision_says_so():
    with pytest.warns(UserWarning, match="groups of 3, 2"):
        flatnet.save(GROUPS, "m.npy")
    assert "Only scores were compared" in str(flatnet.verify(GROUPS, other=MULTI_LABEL))
