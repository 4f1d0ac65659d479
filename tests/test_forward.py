import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pytest
from scipy import special

import flatnet
from tests.helpers import BACKENDS, DTYPES, FIXTURES, LAYOUTS, SPELLINGS, TRUTH_TABLE, XOR, forward, make, rows_for

every_backend = pytest.mark.parametrize("backend", BACKENDS)


@every_backend
def test_xor(backend):
    assert flatnet.network_forward(TRUTH_TABLE, *XOR, backend=backend) == [[0], [1], [1], [0]]
    assert flatnet.get_backend(backend).network_forward(TRUTH_TABLE, *XOR) == [[0], [1], [1], [0]]


@every_backend
def test_two_sigmoid_layers(backend):
    network = flatnet.load(FIXTURES / "sigmoid.json")
    hidden = flatnet.prepare(flatnet.Network.from_layers(network.layers[:1]), backend)([[2, 3]])
    assert hidden[0] == pytest.approx([0.2689414213699951, 0.8175744761936437], abs=1e-15)
    assert flatnet.prepare(network, backend)([[2, 3]])[0, 0] == pytest.approx(0.4878441320948962, abs=1e-15)
    options = {"activation": "sigmoid", "output_activation": "sigmoid", "backend": backend}
    assert flatnet.network_forward([[2, 3]], network.sizes, network.params, **options) == [[0.4878]]


@every_backend
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("activation", SPELLINGS)
def test_every_activation_and_step(backend, dtype, activation):
    network = make([4, 7, 3], activation, activation, dtype, steps=True)
    rows = rows_for(network)
    rows[2, 1] = np.nan
    got = flatnet.prepare(network, backend)(rows)
    assert got.dtype == dtype
    np.testing.assert_allclose(got, forward(network, rows), atol=2e-5 if dtype == "float32" else 1e-13, rtol=0)


@every_backend
def test_batches_of_any_kind(backend):
    run, table = flatnet.prepare(flatnet.Network(*XOR), backend), np.array(TRUTH_TABLE, float)
    unaligned = np.frombuffer(b"\0" + table.tobytes(), offset=1).reshape(4, 2)
    batches = [tuple(map(tuple, TRUTH_TABLE)), [list(map(Decimal, row)) for row in TRUTH_TABLE], unaligned]
    batches += [table.astype(each) for each in (">f8", "f4", "u1", bool)]
    for batch in [*batches, np.asfortranarray(table), table.repeat(2, axis=1)[:, ::2], table[::-1]]:
        assert run(batch).tolist() == [[0], [1], [1], [0]]
    assert run([]).shape == (0, 1)
    assert flatnet.network_forward([], *XOR, backend=backend) == []


@pytest.mark.parametrize("backend", ["numpy", "onnx"])
def test_many_blocks(backend):
    network = make([3, 70, 2], "tanh")
    rows = rows_for(network, 5001)
    np.testing.assert_allclose(flatnet.prepare(network, backend)(rows), forward(network, rows), atol=1e-12)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("last", ["identity", "sigmoid", "tanh"])
@pytest.mark.parametrize(("sizes", "hidden"), [([3, 9, 2], "relu"), ([3, 9, 9, 2], "gelu"), ([200, 200, 2], "tanh")])
def test_auto_on_batches_of_every_size(sizes, hidden, last, dtype):
    network = make(sizes, hidden, last, dtype, steps=True)
    run = flatnet.prepare(network)
    for rows in (rows_for(network, count) for count in (1, 2, 300, 20_000)):
        assert run(rows).dtype == dtype
        np.testing.assert_allclose(run(rows), forward(network, rows), atol=1e-4 if dtype == "float32" else 1e-12)


def test_auto_keeps_small_probabilities_and_stays_within_bounds():
    sums = np.linspace(-40, 40, 300_001, dtype="float32")[:, None]
    for last, function in (("sigmoid", special.expit), ("tanh", np.tanh)):
        one, zero = np.ones((1, 1), "float32"), np.zeros(1, "float32")
        got = flatnet.prepare(flatnet.Network.from_layers([(one, zero, "identity"), (one, zero, last)]))(sums)
        np.testing.assert_allclose(got, function(sums.astype(float)), rtol=1e-6)
        assert got.max() <= 1


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ([[0, 0], [1]], "1 value in row 2, but should have 2"),
        ([[0, 0], [1], [1, 1, 1]], "1 value in row 2, but should have 2"),
        ([[0, 0]] * 9000 + [[1, 1, 1]], "3 values in row 9001, but should have 2"),
        ([[0, 0]] * 9000 + [[1, np.complex128(1j)]], "row 9001, column 2, where a number was expected"),
        ([[0, 0, 0]], "3 values in each row, but should have 2"),
        (np.zeros((2, 3)), "3 values in each row"),
        ([0, 1], r"single row as \[row\]"),
        ([[0, "1"]], "'1' in row 1, column 2"),
        ([[0, None]], "None in row 1, column 2"),
        ([[0, np.complex128(2 + 1j)]], "row 1, column 2, where a number was expected"),
        ([[0, np.datetime64(3, "ns")]], "row 1, column 2, where a number was expected"),
        (np.ma.array([[0, 1]], mask=[[0, 1]]), "masked"),
        (np.array([[0, 1j]]), "number was expected"),
        (None, "None"),
        ([[1e300, 0]], "too large for float32"),
    ],
)
@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")  # As an error, it would do the refusing.
def test_bad_batches(batch, message):
    with pytest.raises(flatnet.DataError, match=message):
        flatnet.prepare(flatnet.Network(*XOR).astype("float32"))(batch)


@pytest.mark.parametrize("rows", [3, 9000])
def test_lists_of_any_numbers(rows):
    batch = [[0.5, 2], [True, np.float32(0.25)], [2**60, Decimal("1.5")]] * (rows // 3)
    assert flatnet.network_forward(batch, [2, 1], [1, -1, 0]) == [[-1.5], [0.75], [2.0**60]] * (rows // 3)
    assert flatnet.Network([rows, 1], list(range(rows + 1))).params.tolist() == list(range(rows + 1))


@pytest.mark.parametrize(("rows", "width"), [(9001, 3), (3, 9001)])
def test_long_lists_keep_their_order_and_are_left_unchanged(rows, width):
    numbers = np.random.default_rng(0).integers(-9, 9, (rows + 1, width))
    weights, batch = numbers[0].tolist(), numbers[1:].tolist()
    assert flatnet.network_forward(batch, [width, 1], [*weights, 0]) == (numbers[1:] @ numbers[:1].T).tolist()
    assert batch == numbers[1:].tolist()


@pytest.mark.parametrize("row", [{0: 1, 1: 1}, {0, 1}, b"01", "01", [0, 10**400], [0, 1j], [0, [1]]], ids=range(7))
def test_a_bad_row_among_lists(row):
    with pytest.raises(flatnet.DataError):
        flatnet.network_forward([[0.0, 1.0], row], *XOR)


@pytest.mark.parametrize("value", [np.complex128(2 + 1j), np.datetime64(3, "ns")])
@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_a_parameter_that_is_not_a_real_number(value):
    with pytest.raises(flatnet.ModelError, match="at index 1, where a number was expected"):
        flatnet.Network([1, 1], [1.0, value])


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_values_that_are_not_finite(value):
    with pytest.raises(flatnet.ModelError, match="at index 2"):
        flatnet.network_forward([[1.0]], [1, 2], [1.0, 1.0, value, 0.0])
    assert repr(flatnet.network_forward([[value], [1.0]], [1, 1], [2.0, 0.0])) == repr([[value], [2.0]])


@pytest.mark.parametrize("options", [{"backend": "cuda"}, {"decimals": -1}, {"decimals": 2.5}])
def test_bad_options(options):
    with pytest.raises(flatnet.UsageError):
        flatnet.network_forward(TRUTH_TABLE, *XOR, **options)


@every_backend
def test_threads_and_pickles(backend):
    network = make([5, 20, 3], "elu", steps=True)
    run, batches = flatnet.prepare(network, backend), [rows_for(network, 1 + 7 * seed, seed) for seed in range(24)]
    with ThreadPoolExecutor(6) as pool:
        for batch, got in zip(batches, pool.map(run, batches), strict=True):
            np.testing.assert_allclose(got, forward(network, batch), atol=1e-12)
    assert np.array_equal(pickle.loads(pickle.dumps(run))(batches[1]), run(batches[1]))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@every_backend
def test_after_fork_and_spawn(backend):
    network = make([64, 64, 3])
    run, rows = flatnet.prepare(network, backend), rows_for(network, 300)
    wanted = run(rows)
    child = multiprocessing.get_context("fork").Process(target=lambda: np.testing.assert_allclose(run(rows), wanted))
    child.start()
    child.join(60)
    assert child.exitcode == 0
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        np.testing.assert_allclose(pool.apply(run, [rows]), wanted)


@every_backend
@pytest.mark.parametrize("layout", LAYOUTS)
def test_populations(backend, layout):
    members = [make([3, 5, 2], "tanh", "softmax", seed=seed) for seed in range(4)]
    run = flatnet.prepare_population(
        [3, 5, 2], "float64", backend, layout=layout, activation="tanh", output_activation="softmax"
    )
    params, own = [each.to_flat(layout) for each in members], [rows_for(members[0], 5, seed) for seed in range(4)]
    np.testing.assert_allclose(run(own[0], params), [forward(each, own[0]) for each in members], atol=1e-13)
    run = pickle.loads(pickle.dumps(run))
    np.testing.assert_allclose(run(own, params), list(map(forward, members, own, strict=True)), atol=1e-13)
    assert (run(own[0], []).shape, run([], params).shape) == ((0, 5, 2), (4, 0, 2))


@every_backend
@pytest.mark.parametrize(
    ("batch", "params", "message"),
    [
        (TRUTH_TABLE, XOR[1], "one row of 9"),
        (TRUTH_TABLE, [[0] * 10], "one row of 9"),
        ([TRUTH_TABLE] * 3, [XOR[1]] * 2, r"\(2, rows, 2\)"),
        (TRUTH_TABLE, [XOR[1], [0, -np.inf] + [0] * 7], "-inf in row 2, column 2"),
    ],
)
def test_bad_populations(backend, batch, params, message):
    with pytest.raises(flatnet.FlatnetError, match=message):
        flatnet.prepare_population(XOR[0], backend=backend)(batch, params)
