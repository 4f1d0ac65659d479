"""genFunction's files and network objects. tests/test_other_producers.py runs the same files in Octave."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from scipy.io import savemat
from scipy.io.matlab import MatlabObject

import flatnet
from tests import matlab_files as m
from tests.fuzzing import FACTOR, assert_read_or_refused, damaged
from tests.helpers import cli, forward, write


def assert_gives(path, wanted, **options):
    np.testing.assert_allclose(forward(flatnet.load(path, **options), m.ROWS), wanted, rtol=1e-12)


@pytest.mark.parametrize("form", m.FORMS)
def test_each_form(form):
    assert_gives(write("net.m", m.generated(*form)), m.answer("tansig"))


@pytest.mark.parametrize("transfer", m.TRANSFERS)
@pytest.mark.parametrize("is_cascade", [False, True])
def test_each_transfer_function(transfer, is_cascade):
    write("net.m", m.generated(transfer=transfer, is_cascade=is_cascade))
    assert_gives("net.m", m.answer(transfer, is_cascade))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("samples", "échantillons").encode("cp1252"),
        lambda text: text.replace("+ IW1_1", "... b1 = 0;\n + IW1_1"),
        lambda text: text.replace("Q = size(x1", "%{\n%{\n%}\nb1 = [0;0;0;0];\n%}\nQ = size(x1"),
        lambda text: text.replace("        end\n", ""),
    ],
)
def test_as_editors_save_it(change):
    assert_gives(write("net.txt", change(m.generated())), m.answer("tansig"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("a2 = repmat", "a1 = a1 .^ 2;\na2 = repmat", "Line 27, 'a1 = a1 .^ 2', is not a statement"),
        ("a2 = repmat", "system('ls');\na2 = repmat", "Line 27, \"system('ls')\", is not a statement"),
        ("a2 = repmat", "a1 = a1';\na2 = repmat", "transposes values within"),
        ("+ LW2_1", "- LW2_1", "Line 27"),
        ("-2*n", "-3*n", "is not how genFunction writes tansig_apply"),
        ("function a = tansig", "function n = tansig", "is not how genFunction writes tansig_apply"),
        ("a2 = repmat", "xdts = mod(ts,3)+1;\na2 = repmat", "time-delay"),
        ("@times,y", "@power,y", "is not a statement"),
        ("5xQ", "", "the comment that says how many there are is gone"),
        ("keep = [1 3 4]", "keep = [0 2 3]", "not a whole number from 1"),
        ("keep = [1 3 4]", "keep = [1 3 9]", "statement on line 24"),
        ("b1 = [", "b1 = [1 - ", "Line 9"),
        ("b1 = [", "b1 = [1;", "statement on line 26"),
        ("IW1_1 =", "other =", "needs IW1_1"),
    ],
)
def test_edits_are_refused_with_their_line(old, new, message):
    assert old in m.generated()
    assert message in cli("inspect", write("net.m", m.generated().replace(old, new, 1)), status=2).stderr


@pytest.mark.parametrize("form", [m.FORMS[0], m.FORMS[-1]])
def test_a_file_that_is_cut_short_is_never_misread(form):
    text = m.generated(*form)
    for length in range(1, len(text), 11):
        with suppress(flatnet.ModelError, flatnet.UnsupportedError):
            assert_gives(write("net.m", text[:length]), m.answer("tansig"))


@settings(max_examples=150 * FACTOR)
@given(damaged([m.generated(*form) for form in m.FORMS]))
def test_fuzz(text):
    assert_read_or_refused(write("net.m", text))


def test_other_results_and_functions_are_refused():
    write("net.m", m.generated("cell").replace("[Y,Xf,Af]", "a2"))
    assert "does not take X and give Y" in cli("inspect", "net.m", status=2).stderr
    assert "uses radbas" in cli("inspect", write("net.m", m.generated().replace("tansig", "radbas")), status=2).stderr


def cell(*rows):
    array = np.empty((len(rows), len(rows[0])), object)
    for place in np.ndindex(array.shape):
        array[place] = rows[place[0]][place[1]]
    return array


def network_object(transfer="tansig", delays=0, process="mapminmax"):
    none, link = np.zeros((0, 0)), {"delays": delays, "weightFcn": "dotprod"}

    def port(size, removal, offset, gain):
        mapping = {"no_change": 0, "xoffset": offset, "gain": gain, "ymin": -1}
        functions = cell(["fixunknowns", "removeconstantrows", process])
        return {"size": size, "processFcns": functions, "processSettings": cell([{"no_change": 1}, removal, mapping])}

    fields = {
        "inputs": cell([port(5, {"no_change": 0, "keep": m.KEEP}, m.X_OFFSET, m.X_GAIN)]),
        "layers": cell(*([{"transferFcn": name, "netInputFcn": "netsum"}] for name in (transfer, "purelin"))),
        "outputs": cell(
            [none, port(3, {"no_change": 0, "keep": [1, 3], "remove": 2, "constants": 7.5}, m.Y_OFFSET, m.Y_GAIN)]
        ),
        "biasConnect": [[1], [1]],
        "inputConnect": [[1], [1]],
        "layerConnect": [[0, 0], [1, 0]],
        "outputConnect": [0, 1],
        "inputWeights": cell([link], [link]),
        "layerWeights": cell([none, none], [link, none]),
        "IW": cell([m.IW1], [m.IW2]),
        "LW": cell([none, none], [m.LW2, none]),
        "b": cell([m.B1], [m.B2]),
    }
    record = np.empty((1, 1), [(name, object) for name in fields])
    for name, value in fields.items():
        record[0, 0][name] = value
    return MatlabObject(record, "network")


def test_network_objects():
    savemat("one.mat", {"results": {"net": network_object()}, "x": m.ROWS})
    assert_gives("one.mat", m.answer("tansig", is_cascade=True))
    savemat("two.mat", {"net": network_object(), "other": network_object("logsig")})
    assert "the networks net, other" in cli("inspect", "two.mat", status=2).stderr
    assert_gives("two.mat", m.answer("logsig", is_cascade=True), graph_output="other")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transfer": "radbas"}, "layer 1 uses 'radbas'"),
        ({"delays": [1, 2]}, "earlier time steps"),
        ({"process": "processpca"}, "input 1 uses 'processpca'"),
        ({"process": "mapstd"}, "lacks a field"),
    ],
)
def test_other_network_objects_are_refused(changes, message):
    savemat("net.mat", {"net": network_object(**changes)})
    assert message in cli("inspect", "net.mat", status=2).stderr
