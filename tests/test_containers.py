"""Files that hold arrays, flatnet's own file, and writing all of them."""

import json
import pickle
import shlex
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st

import flatnet
from tests.helpers import DTYPES, LAYOUTS, XOR, XOR_FILE, assert_same_bits, cli, make, networks, write

NET = make([3, 4, 2])
W1, B1, W2, B2 = PARTS = [part.copy() for layer in NET.layers for part in (layer.weights, layer.biases)]
STATED = {"activation": "relu", "output_activation": "identity"}
BARE = ["w.txt", "w.csv", "w.json", "w.npy", "w.npz", "w.safetensors", "w.bin"]


def tensors(named):
    safetensors.numpy.save_file({name: np.ascontiguousarray(array) for name, array in named.items()}, "w.safetensors")
    return "w.safetensors"


@given(networks())
def test_the_self_describing_file_round_trips(network):
    flatnet.save(network, "net.json")
    assert_same_bits(flatnet.load("net.json"), network)


def test_version_1_still_opens():
    text = """{"format": "flatnet", "version": 1, "dtype": "float32", "sizes": [2, 1], "activations": ["elu:0.5"],
      "input_steps": [{"kind": "clip", "low": [0.0, null], "high": [1.0, 2.0]}, {"kind": "shift", "values": [1, 2]}],
      "output_steps": [{"kind": "scale", "values": [3.0]}], "params": [1.0, 2.0, 0.5]}"""
    steps = [flatnet.Clip([0, -np.inf], [1, 2]), flatnet.Shift([1, 2])], [flatnet.Scale(3)]
    assert flatnet.load(write("v1.json", text)) == flatnet.Network([2, 1], np.float32([1, 2, 0.5]), ["elu:0.5"], *steps)


@settings(max_examples=200)
@given(st.data(), st.sampled_from(BARE), st.sampled_from(LAYOUTS), st.sampled_from(DTYPES))
def test_bare_vectors_round_trip_bit_for_bit(data, name, layout, dtype):
    values = st.floats(allow_nan=False, allow_infinity=False, width=int(dtype[-2:]))
    network = flatnet.Network([2, 3, 2], np.array(data.draw(st.lists(values, min_size=17, max_size=17)), dtype))
    flatnet.save(network, name, layout=layout)
    again = flatnet.load(name, sizes="2,3,2", layout=layout, **STATED)
    assert_same_bits(again.astype(dtype) if name.endswith(("txt", "csv", "json")) else again, network)


@pytest.mark.parametrize("name", [*BARE, "w.weights"])
def test_convert_prints_the_options_that_read_it_back(name):
    network = make([3, 4, 4, 2], ["tanh", "leaky_relu:0.2"], "softmax", "float32")
    flatnet.save(network, "net.json")
    said = cli("convert", "net.json", name, "--to-layout", "r-nnet", *["--to", "npy"] * name.endswith("weights")).stderr
    cli("convert", name, "again.json", *shlex.split(said.partition("give: ")[2]))
    assert_same_bits(flatnet.load("again.json"), network)


def test_no_bias_applies_to_both_sides():
    cli("convert", write("w.txt", "1 2 3 4 5 6"), "keras.txt", "--sizes", "3,2", "--no-bias", "--to-layout", "keras")
    assert np.loadtxt("keras.txt").tolist() == [1, 4, 2, 5, 3, 6]


def test_a_bare_target_refuses_steps():
    with pytest.raises(flatnet.UnsupportedError, match=r"\.json"):
        flatnet.save(make([2, 2], steps=True), "w.npy")
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "document",
    [
        NET.params.tolist(),
        [part.tolist() for part in PARTS],
        [[W1.tolist(), B1.tolist()], [W2.tolist(), B2.tolist()]],
        [NET.params.tolist(), 917.5],
        {"score": 3, "features": ["a", "b"], "best": NET.params.tolist(), "history": [1, 2]},
        {"layers": [{"w": W1.tolist(), "b": B1.tolist()}, {"w": W2.tolist(), "b": B2.tolist()}]},
        {"Sizes": [3, 4, 2], "PARAMS": NET.params.tolist(), "name": "mine"},
    ],
)
def test_nested_json(document):
    assert flatnet.load(write("w.json", "\ufeff" + json.dumps(document, indent=1)), sizes=NET.sizes) == NET


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": "flatnet", "version": 4, "weights": []}', "format version 4"),
        ('{"sizes": [1, 1], "params": [1, 0], "activation": "tanh"}', "field 'activation'"),
        ('{"sizes": [1, 1], "params": [1, 0], "params": [2, 0]}', "twice"),
        ('{"sizes": [1, 1], "params": [1, NaN]}', "finite"),
        ('{"sizes": [1, 1], "params": [1, null]}', "None"),
        ('{"sizes": [1, 1], "params": [1, true]}', "true or false"),
        ('{"sizes": [1, 1], "params": [1, 0], "input_steps": [{"kind": "log"}]}', "needs a kind"),
        ('{"sizes": [1, 1], "params": [1, 0], "input_steps": [{"kind": "prelu", "slopes": 1}]}', "a step is a shift"),
        ('{"sizes": [1, 1],\n "params": [1, 0', "line 2"),
        ('[{"w": [[2]], "b": [0], "activation": "tanh"}]', "does not guess"),
    ],
)
def test_bad_json(text, message):
    with pytest.raises(flatnet.FlatnetError, match=message):
        flatnet.load(write("w.json", text), sizes="1,1")


@pytest.mark.parametrize(
    "option",
    [{"sizes": "2,3,1"}, {"layout": "keras"}, {"bias": False}, {"activation": "tanh"}, {"output_activation": "relu"}],
)
def test_an_option_may_not_contradict_the_file(option):
    flatnet.save(flatnet.Network(*XOR), "net.json")
    with pytest.raises(flatnet.UsageError, match="contradicts"):
        flatnet.load("net.json", **option)
    assert flatnet.load("net.json", sizes="2,2,1", layout="torch", dtype="float32", **STATED).dtype == "float32"


@pytest.mark.parametrize("sizes", [np.array([2, 2, 1]), iter([2, 2, 1]), "2x2x1", "[2, 2, 1]"])
def test_sizes_of_any_kind(sizes):
    assert flatnet.load(write("w.txt", str(XOR[1])), sizes=sizes) == flatnet.Network(*XOR)


def test_the_smallest_file_leaves_activations_to_the_user():
    assert flatnet.load(XOR_FILE, activation="tanh").activations == ("tanh", "identity")


def test_npz_joins_in_the_writers_order_or_picks():
    np.savez("w.npz", z=W1, y=B1, x=W2, w=B2)
    assert flatnet.load("w.npz", sizes=NET.sizes) == NET
    np.savez_compressed("w.npz", loss=[1.0, 2.0], best=NET.params)
    assert flatnet.load("w.npz", sizes=NET.sizes) == NET
    np.savez("w.npz", first=0 * NET.params, best=NET.params)
    with pytest.raises(flatnet.ModelError, match=r"Several arrays.*key="):
        flatnet.load("w.npz", sizes=NET.sizes)
    assert flatnet.load("w.npz", sizes=NET.sizes, key="best") == NET


def test_the_shapes_of_matrices_expose_a_wrong_layout():
    np.savez("w.npz", W1.T, B1, W2.T, B2)
    with pytest.raises(flatnet.ModelError, match="fit layout='keras'"):
        flatnet.load("w.npz", sizes=NET.sizes)
    assert flatnet.load("w.npz", sizes=NET.sizes, layout="keras", **STATED) == NET


def test_unordered_containers_are_joined_only_by_key():
    path = tensors(dict(zip("dcba", PARTS, strict=True)))
    with pytest.raises(flatnet.ModelError, match=r"order is unknown.*key='a,b,c'"):
        flatnet.load(path, sizes=NET.sizes)
    assert flatnet.load(path, sizes=NET.sizes, key="d,c,b,a") == NET


THETAS = {"Theta1": np.c_[B1, W1], "Theta2": np.c_[B2, W2]}
MATLAB = {"sizes": NET.sizes, "layout": "matlab", **STATED}


def test_mat_files_flatten_column_by_column():
    scipy.io.savemat("w.mat", THETAS | {"note": "hello"}, do_compression=True)
    assert flatnet.load("w.mat", key="Theta1,Theta2", **MATLAB) == NET
    scipy.io.savemat("w.mat", {"net": {"wb": NET.to_flat("matlab"), "epochs": 5}})
    assert flatnet.load("w.mat", **MATLAB) == NET


@pytest.mark.parametrize(("place", "byte"), [(176, 99), (176, 14), (145, 8)], ids=["type", "matrix", "complex"])
def test_a_damaged_mat_file_never_reaches_scipy(place, byte):
    scipy.io.savemat("w.mat", {"w": NET.params, "v": NET.params})
    data = bytearray(Path("w.mat").read_bytes())
    data[place] = byte
    with pytest.raises(flatnet.ModelError, match="damaged"):
        flatnet.load(write("w.mat", data), key="w", **MATLAB)


def test_octave_text_flattens_column_by_column():
    sections = [
        f"# name: {name}\n# type: matrix\n# rows: {len(matrix)}\n# columns: {matrix.shape[1]}\n"
        + "".join(" " + " ".join(map(repr, row)) + "\n" for row in matrix.tolist())
        for name, matrix in THETAS.items()
    ]
    assert (
        flatnet.load(write("w.mat", "# Created by Octave\n" + "\n\n".join(sections)), key="Theta1,Theta2", **MATLAB)
        == NET
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["w.bin", "w.dat", "w.f32"])
def test_the_length_tells_the_dtype_of_raw_floats(dtype, name):
    NET.params.astype(dtype).tofile(name)
    assert flatnet.load(name, sizes=NET.sizes) == NET.astype(dtype)
    with pytest.raises(flatnet.ModelError, match="headerless"):
        flatnet.load(name, sizes="3,5,2")


@pytest.mark.parametrize(("dtype", "count"), [("float32", 2 * 26), ("float64", 26 // 2)])
def test_raw_floats_are_not_read_in_the_other_dtype_to_make_the_count_fit(dtype, count):
    np.random.default_rng(0).normal(size=count).astype(dtype).tofile("w.bin")
    with pytest.raises(flatnet.ModelError, match=f"holds {count} numbers"):
        flatnet.load("w.bin", sizes=NET.sizes)


def test_a_raw_file_holds_the_dtype_of_its_suffix():
    cli("convert", XOR_FILE, "x.f32")
    assert np.fromfile("x.f32", "<f4").tolist() == XOR[1]
    flatnet.save(NET.astype("float32"), "x.f64")
    assert np.array_equal(np.fromfile("x.f64", "<f8"), NET.params.astype("float32"))
    with pytest.raises(flatnet.UnsupportedError, match="dtype='float32'"):
        flatnet.save(NET, "x.f32")


@pytest.mark.parametrize(
    ("name", "start", "message"),
    [
        ("w", b"", "format='raw'"),
        ("w.weights", b"", "format='raw'"),
        ("w.bin", b"PK\x03\x04", "zip archive"),
        ("w.dat", b"\x1f\x8b\x08", "compressed"),
        ("w.bin", b"\x1c\0\0\0TFL3", "TFLite"),
        ("w.bin", b"\x89HDF\r\n", "HDF5"),
        ("w.joblib", b"x^", "compressed, but is damaged"),
    ],
)
def test_an_unknown_binary_is_not_taken_for_raw_floats(name, start, message):
    write(name, start + NET.params.tobytes()[len(start) :])
    with pytest.raises(flatnet.FlatnetError, match=message):
        flatnet.load(name, sizes=NET.sizes)
    assert flatnet.load(name, sizes=NET.sizes, format="raw").params[-1] == NET.params[-1]


def test_contents_outrank_the_suffix_and_format_outranks_both():
    with Path("w.txt").open("wb") as file:
        np.save(file, NET.params.astype(">f8"))
    assert flatnet.load("w.txt", sizes=NET.sizes) == NET
    assert flatnet.load(write("w.npy", "1 0"), sizes="1,1", format="text").params.tolist() == [1, 0]


def test_one_matrix_exposes_a_wrong_layout_too():
    np.save("w.npy", W1.T)
    with pytest.raises(flatnet.ModelError, match="fit layout='keras'"):
        flatnet.load("w.npy", sizes="3,4", bias=False)


SQUARE = make([4, 4, 4, 1])
WEIGHTS, BIASES = [layer.weights for layer in SQUARE.layers], [layer.biases for layer in SQUARE.layers]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([*WEIGHTS, *BIASES], "no other layout fits"),
        ([*map(np.ravel, WEIGHTS), *BIASES], "fit layout='sklearn-packed'"),
        ([part for layer in SQUARE.layers for part in (layer.biases, layer.weights)], "no other layout fits"),
        ([part for layer in SQUARE.layers for part in (layer.weights.T, layer.biases)], "fit layout='keras'"),
        ([np.c_[layer.weights, layer.biases] for layer in SQUARE.layers], "fann"),
    ],
)
def test_arrays_that_contradict_the_layout_are_refused(parts, message):
    np.savez("w.npz", *parts)
    with pytest.raises(flatnet.ModelError, match=message):
        flatnet.load("w.npz", sizes=SQUARE.sizes)


def test_a_row_of_weights_is_not_taken_for_biases():
    first, last = make([1, 8, 1]).layers
    np.savez("w.npz", first.weights, last.weights, first.biases, last.biases)
    with pytest.raises(flatnet.ModelError, match="not how the native layout"):
        flatnet.load("w.npz", sizes="1,8,1")


@pytest.mark.parametrize("cuts", [[20, 40], [16, 20, 36, 40, 44], [15, 30], [4, 8, 12, 16, 20, 40]])
def test_a_flat_list_may_come_in_pieces(cuts):
    np.savez("w.npz", *np.split(SQUARE.params, cuts))
    assert flatnet.load("w.npz", sizes=SQUARE.sizes) == SQUARE


def test_numbered_arrays_must_be_stored_in_order():
    np.savez("w.npz", w2=WEIGHTS[1], b2=BIASES[1], w1=WEIGHTS[0], b1=BIASES[0], w3=WEIGHTS[2], b3=BIASES[2])
    with pytest.raises(flatnet.ModelError, match="stores w2 before w1"):
        flatnet.load("w.npz", sizes=SQUARE.sizes)
    assert flatnet.load("w.npz", sizes=SQUARE.sizes, key="w1,b1,w2,b2,w3,b3") == SQUARE


def test_bfloat16():
    header = json.dumps({"w": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]}}).encode()
    path = write("w.safetensors", len(header).to_bytes(8, "little") + header + b"\xc0\x3f\x00\xc0")
    assert flatnet.load(path, sizes="1,1").params.tolist() == [1.5, -2]


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize("name", ["w.npy", "w.npz", "w.pkl", "w.bin"])
def test_nothing_is_unpickled(name):
    objects = np.array([Trap()], object)
    {"w.npy": np.save, "w.npz": np.savez}.get(name, lambda name, value: write(name, pickle.dumps(value)))(name, objects)
    with pytest.raises(flatnet.FlatnetError, match=r"pickle|only NumPy's arrays"):
        flatnet.load(name, sizes="1,1")
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("m.onnx", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        ("m.skops", b"PK\x03\x04" + bytes(40), "skops file"),
        ("saved_model.pb", b"\x08\x01\x12\x00", "TensorFlow SavedModel"),
    ],
)
def test_files_that_only_look_like_a_model(name, contents, message):
    assert message in cli("inspect", write(name, contents), status=2).stderr


def test_folders():
    assert "it is a folder" in cli("inspect", ".", status=2).stderr
    write("saved_model.pb", b"\x08\x01")
    assert "give the folder with --format savedmodel" in cli("inspect", ".", status=2).stderr
