"""Files that are written here by hand: the forms of older releases, and bad ones. This needs no Keras."""

import io
import json
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import flatnet
from tests.fuzzing import FACTOR, changed_json, is_foreseen
from tests.helpers import cli, forward, make, process, rows_for

NET = make([3, 4, 2], "tanh", dtype="float32")
WEIGHTS = {
    name: {"kernel": layer.weights.T, "bias": layer.biases} for name, layer in zip("ba", NET.layers, strict=True)
}
LAYERS = [
    {"class_name": "Dense", "config": {"name": "b", "units": 4, "activation": "tanh", "batch_input_shape": [None, 3]}},
    {"class_name": "Dropout", "config": {"name": "d", "rate": 0.5}},
    {"class_name": "Dense", "config": {"name": "a", "units": 2, "activation": "linear", "dtype": "float32"}},
]
SEQUENTIAL = {"class_name": "Sequential", "config": {"name": "model", "layers": LAYERS}}
FUNCTIONAL = {
    "class_name": "Model",
    "config": {
        "layers": [
            {"class_name": "InputLayer", "name": "x", "config": {"batch_input_shape": [None, 3]}, "inbound_nodes": []},
            *(
                {**layer, "name": layer["config"]["name"], "inbound_nodes": [[[before, 0, 0, {}]]]}
                for layer, before in zip(LAYERS, "xbd", strict=True)
            ),
        ],
        "input_layers": [["x", 0, 0]],
        "output_layers": [["a", 0, 0]],
    },
}


def save_h5(name="m.h5", config=SEQUENTIAL, version=None):
    with h5py.File(name, "w") as file:
        if version:
            file.attrs["keras_version"] = np.bytes_(version)
        file.attrs["model_config"] = json.dumps(config).encode()
        file.create_group("model_weights").attrs["layer_names"] = np.array(list(WEIGHTS), "S")
        for layer, arrays in WEIGHTS.items():
            group = file["model_weights"].create_group(layer)
            group.attrs["weight_names"] = np.array([f"{layer}_1/{role}:0" for role in arrays], "S")
            for role, array in arrays.items():
                group[f"{layer}_1/{role}:0"] = array
    return name


def save_archive(config=SEQUENTIAL, groups=("layers/dense", "layers/dense_1")):
    with h5py.File(weights := io.BytesIO(), "w") as file:
        for group, arrays in zip(groups, WEIGHTS.values(), strict=False):
            file[f"{group}/vars/0"], file[f"{group}/vars/1"] = arrays.values()
    with zipfile.ZipFile("m.keras", "w") as archive:
        archive.writestr("config.json", json.dumps(config))
        archive.writestr("model.weights.h5", weights.getvalue())
    return "m.keras"


def tfjs(topology=SEQUENTIAL, paths=("one.bin", "two.bin"), dtype="float32"):
    """Write the weights, and return the document."""
    named = {f"{layer}/{role}": array for layer, arrays in WEIGHTS.items() for role, array in arrays.items()}
    entries = [{"name": name, "shape": list(array.shape), "dtype": "float32"} for name, array in named.items()]
    values = np.concatenate([array.ravel() for array in named.values()])
    if dtype != "float32":
        entries = [{**entry, "quantization": {"dtype": dtype, "min": -4, "scale": 2**-13}} for entry in entries]
    data = ((values + 4) * 2**13 if dtype == "uint16" else values).astype(dtype).tobytes()
    Path("one.bin").write_bytes(data[:10])
    Path("two.bin").write_bytes(data[10:])
    return {"modelTopology": topology, "weightsManifest": [{"paths": list(paths), "weights": entries}]}


def save_json(document):
    Path("model.json").write_text(json.dumps(document))
    return "model.json"


@pytest.mark.parametrize(
    "save",
    [
        save_h5,
        lambda: save_h5("really_hdf5.keras", FUNCTIONAL),
        lambda: save_h5("no_suffix", {"class_name": "Sequential", "config": LAYERS}),
        save_archive,
        lambda: save_archive(FUNCTIONAL, [f"_layer_checkpoint_dependencies\\{name}" for name in ("dense", "dense_2")]),
        lambda: save_json(tfjs()),
        lambda: save_json(tfjs({"model_config": FUNCTIONAL, "backend": "tensorflow"})),
        lambda: save_json(tfjs({"class_name": "Sequential", "config": LAYERS})),
    ],
)
def test_every_container_gives_the_same_network(save):
    assert flatnet.load(save()) == NET


@pytest.mark.parametrize("dtype", ["float16", "uint16"])
def test_tfjs_widens_its_weights(dtype):
    rows = rows_for(NET)
    np.testing.assert_allclose(forward(flatnet.load(save_json(tfjs(dtype=dtype))), rows), forward(NET, rows), atol=0.01)


def ml5_model(inputs, outputs, is_normalized=True):
    meta = {"inputs": inputs, "outputs": outputs, "isNormalized": is_normalized}
    Path("model_meta.json").write_text(json.dumps(meta))
    return flatnet.load(save_json(tfjs()))


def ml5_range(low, high):
    return {"dtype": "number", "min": low, "max": high}


def ml5_legend(*categories):
    """JavaScript lists keys that are numbers in rising order, whatever their places."""
    vectors = np.eye(len(categories), dtype=int).tolist()
    return {"dtype": "string", "min": 0, "max": 1, "legend": dict(sorted(zip(categories, vectors, strict=True)))}


@pytest.mark.parametrize("is_normalized", [True, False])
def test_ml5s_regression(is_normalized):
    inputs = {str(at): ml5_range(at, 10) for at in range(NET.sizes[0])}
    outputs = {f"y{at}": ml5_range(-2, 6) for at in range(NET.sizes[-1])}
    network, rows, lows = ml5_model(inputs, outputs, is_normalized), 9 * rows_for(NET), np.arange(NET.sizes[0])
    wanted = forward(NET, (rows - lows) / (10 - lows)) * 8 - 2 if is_normalized else forward(NET, rows)
    np.testing.assert_allclose(flatnet.prepare(network)(rows), wanted, atol=1e-5)
    assert (network.input_names, network.output_names) == (tuple(inputs), tuple(outputs))
    assert network.decision.kind == "none"


def test_ml5s_classification_with_text():
    kinds, classes = list("zyxwvuts")[: NET.sizes[0] - 1], list("987654")[: NET.sizes[-1]]
    network = ml5_model({"kind": ml5_legend(*kinds), "size": ml5_range(2, 6)}, {"label": ml5_legend(*classes)})
    wanted = forward(NET, np.c_[np.eye(len(kinds)), np.full(len(kinds), 1.5)])
    np.testing.assert_allclose(
        flatnet.prepare(network)([{"size": 8, "kind": each} for each in kinds]), wanted, atol=1e-6
    )
    assert network.output_names == tuple(classes)
    with pytest.raises(flatnet.ModelError, match="do not belong together"):
        ml5_model({"size": ml5_range(2, 6)}, {"label": ml5_legend(*classes)})


def with_layer(kind, **fields):
    layers = [*LAYERS, {"class_name": kind, "config": {"name": "odd", **fields}}]
    return {"class_name": "Sequential", "config": {"layers": layers}}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (with_layer("Lambda", function="anything"), "Lambda layer 'odd' holds Python code"),
        (with_layer("LSTM"), "LSTM layer 'odd' is not a layer"),
        (with_layer("Dropout", always_on=True), "Dropout layer 'odd' has always_on=True"),
        (with_layer("LayerNormalization", rms_scaling=True), "rms_scaling=True"),
        (with_layer("Activation", activation="sparsemax"), "'sparsemax'"),
        (with_layer("Activation", activation="<lambda>"), "Python lambda as its activation"),
        (with_layer("Activation", activation="relu", dtype="mixed_float16"), "mixed_float16.*dtype='float32'"),
        (with_layer("Activation", activation="relu", dtype="bfloat16"), "bfloat16"),
        (with_layer("Dense", units=2), "Dense layer 'odd' should have 2 arrays"),
        ({"class_name": "Agent", "config": {}}, "Agent model .* class of its own"),
    ],
)
def test_refusals_by_name(config, message):
    with pytest.raises(flatnet.FlatnetError, match=message):
        flatnet.load(save_h5(config=config))


HARD = with_layer("Activation", activation="hard_sigmoid")


def hard_tfjs(version):
    return save_json(tfjs({"model_config": HARD, "keras_version": version}))


@pytest.mark.parametrize(
    ("save", "slope"),
    [
        (lambda: save_h5(config=HARD, version="2.2.4-tf"), 0.2),
        (lambda: save_h5(config=HARD, version="3.1.0"), 1 / 6),
        (lambda: hard_tfjs("tfjs-layers 3.18.0"), 0.2),
        (lambda: hard_tfjs("2.15.0"), 0.2),
    ],
)
def test_the_version_settles_hard_sigmoids_slope(save, slope):
    rows = rows_for(NET)
    wanted = np.clip(slope * forward(NET, rows) + 0.5, 0, 1)
    np.testing.assert_allclose(forward(flatnet.load(save()), rows), wanted, atol=1e-6)


def test_hard_sigmoid_is_refused_where_the_version_does_not_settle_it():
    for file in (save_h5(config=HARD), save_h5("n.h5", HARD, "4.0.0"), save_archive(HARD), hard_tfjs("3.4.1")):
        assert "differs between Keras 2" in cli("inspect", file, status=2).stderr


def save_nested(names, layers=LAYERS):
    """The weights of `NET`'s first layer are called ``names[2:]``, and those of its second ``names[:2]``."""
    inner = {"class_name": "Sequential", "config": {"name": "inner", "layers": layers}}
    with h5py.File("m.h5", "w") as file:
        file.attrs["model_config"] = json.dumps({"class_name": "Sequential", "config": {"layers": [inner]}})
        file.create_group("model_weights").attrs["layer_names"] = ["inner"]
        group = file["model_weights"].create_group("inner")
        group.attrs["weight_names"] = names
        for name, array in zip(names, [*WEIGHTS["a"].values(), *WEIGHTS["b"].values()], strict=False):
            group[name] = array
    return "m.h5"


def test_a_nested_models_weights_go_by_name_or_else_with_the_frozen_ones_last():
    frozen = [{"class_name": "Dense", "config": LAYERS[0]["config"] | {"trainable": False}}, *LAYERS[1:]]
    assert flatnet.load(save_nested(["a/kernel:0", "a/bias:0", "b/kernel:0", "b/bias:0"])) == NET
    names = ["b/kernel:0", "b/bias:0", "kernel:0", "bias:0"]
    assert flatnet.load(save_nested(names, frozen)) == NET
    for edited in (names[:3], [*names[:2], "bias:0", "kernel:0"]):
        assert "neither the names nor the order" in cli("inspect", save_nested(edited, frozen), status=2).stderr


def test_loras_weights_must_fit_its_rank():
    adapted = {"class_name": "Dense", "config": LAYERS[0]["config"] | {"lora_rank": 2}}
    config = {"class_name": "Sequential", "config": [adapted, *LAYERS[1:]]}
    assert flatnet.load(save_archive(config)) == NET
    assert "should have 4 arrays" in cli("inspect", save_h5(config=config), status=2).stderr
    with h5py.File("m.h5", "a") as file:
        group = file["model_weights/b"]
        group["lora_kernel_a"], group["lora_kernel_b"] = np.ones((1, 2)), np.ones((2, 4))
        group.attrs["weight_names"] = ["b_1/bias:0", "lora_kernel_a", "lora_kernel_b", "b_1/kernel:0"]
    assert "lora_rank=2, but weights of another shape" in cli("inspect", "m.h5", status=2).stderr


def test_weights_that_do_not_belong_to_the_config():
    with pytest.raises(flatnet.ModelError, match="2 of Dense in one model, but its weights have 1"):
        flatnet.load(save_archive(groups=["layers/dense"]))


KERNEL = "model_weights/b/b_1/kernel:0"


def virtual(file):
    layout = h5py.VirtualLayout((3, 4), "f4")
    layout[:] = h5py.VirtualSource("other.h5", KERNEL, (3, 4))
    file.create_virtual_dataset(KERNEL, layout)


@pytest.mark.parametrize(
    ("replace", "message"),
    [
        (lambda file: file.__setitem__(KERNEL, h5py.ExternalLink("other.h5", KERNEL)), "is a link"),
        (lambda file: file.__setitem__(KERNEL, h5py.SoftLink("/elsewhere")), "is a link"),
        (lambda file: file.create_dataset(KERNEL, (3, 4), "f4", external=[("other.h5", 0, 48)]), "another file"),
        (virtual, "another file"),
        (lambda file: file.create_dataset(KERNEL, (10**6, 10**6), "f4", chunks=(9, 9)), "limit"),
        (lambda file: file.__setitem__(KERNEL, "text"), "real numbers"),
    ],
)
def test_an_array_that_is_elsewhere_or_enormous(replace, message):
    save_h5("other.h5")
    with h5py.File(save_h5(), "a") as file:
        del file[KERNEL]
        replace(file)
    with pytest.raises(flatnet.FlatnetError, match=message):
        flatnet.load("m.h5")


def test_a_manifest_stays_in_its_folder_and_its_files_are_inputs():
    document = tfjs()
    Path("inner").mkdir()
    Path("inner/link.bin").symlink_to("../one.bin")
    for name in ("../one.bin", str(Path("one.bin").resolve()), "link.bin"):
        Path("inner/model.json").write_text(json.dumps(tfjs(paths=[name])))
        assert "outside the model's folder" in cli("inspect", "inner/model.json", status=2).stderr
    assert "is missing" in cli("inspect", save_json(tfjs(paths=["none.bin"])), status=2).stderr
    assert "cut short" in cli("inspect", save_json(tfjs(paths=["one.bin"])), status=2).stderr
    assert "graph model" in cli("inspect", save_json(tfjs({"node": []})), status=2).stderr
    cli("convert", save_json(document), "two.bin", status=2)
    assert flatnet.load("model.json") == NET


@pytest.mark.parametrize("save", [save_h5, save_archive])
def test_a_file_that_is_cut_short(save):
    path = Path(save())
    path.write_bytes(path.read_bytes()[:-300])
    assert "cut short" in cli("inspect", path, status=2).stderr


def test_a_file_on_which_hdf5_never_finishes():
    """An object of no length in the heap of texts keeps the library's reader on one spot."""
    data = bytearray(Path(save_h5()).read_bytes())
    first_object = data.index(b"GCOL") + 16
    data[first_object : first_object + 16] = bytes(16)
    Path("m.h5").write_bytes(data)
    assert "m.h5: It is a damaged HDF5 file" in process("inspect", "m.h5", status=2).stderr


def test_mislabelled_and_oversized_files():
    Path("text.h5").write_text("1,2,3")
    assert "not a readable HDF5 file" in cli("inspect", "text.h5", status=2).stderr
    with h5py.File("table.h5", "w") as file:
        file["rows"] = np.ones((3, 3))
    assert "neither a Keras model nor" in cli("inspect", "table.h5", status=2).stderr
    with zipfile.ZipFile("m.keras", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("config.json", bytes(2**27 + 1))
    assert "limit" in cli("inspect", "m.keras", status=2).stderr
    zipfile.ZipFile("m.keras", "w").close()
    assert "no config.json" in cli("inspect", "m.keras", status=2).stderr


WORDS = "Dense Add Sequential Functional Reshape ReLU Normalization Softmax Concatenate TFOpLambda x a b relu".split()  # noqa: SIM905
WORDS += ["class_name", "config", "layers", "axis", "args", "kwargs", "target_shape"]
WORDS += ["UnitNormalization", "hard_sigmoid", "hard_silu", "function", "module", "keras.ops", "lora_rank"]


@pytest.mark.parametrize("topology", [SEQUENTIAL, FUNCTIONAL, with_layer("Rescaling", scale=2, offset=[1, 2])])
@settings(max_examples=200 * FACTOR)
@given(data=st.data())
def test_a_changed_config_is_read_or_refused_with_a_reason(topology, data):
    try:
        network = flatnet.load(save_json(changed_json(data, tfjs(topology), WORDS)), format="tfjs")
    except flatnet.FlatnetError as error:
        assert is_foreseen(error)  # noqa: PT017
    else:
        assert flatnet.verify(network, backends=["numpy"]).verdict == "agree"


def test_it_imports_neither_onnx_nor_anything_for_other_files():
    flatnet.save(NET, "plain.json")
    program = "import sys, flatnet; flatnet.load(sys.argv[1]); print(sorted({'h5py', 'onnx'} & sys.modules.keys()))"
    assert process(program, "plain.json", python=["-c"]).stdout == "[]\n"
    assert process(program, save_archive(), python=["-c"]).stdout == "[]\n"  # HDF5 has a process of its own.


def test_without_the_plugin_the_message_names_it(monkeypatch):
    monkeypatch.setenv("FLATNET_DISABLE_PLUGINS", "flatnet-keras")
    for arguments in ([save_h5()], [save_archive()], [save_json(tfjs())], ["model.json", "--format", "tfjs"]):
        assert "plugins/flatnet-keras" in process("inspect", *arguments, status=2).stderr
