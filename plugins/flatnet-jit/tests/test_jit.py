import ctypes
import mmap
import multiprocessing
import os
import pickle
import platform
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import flatnet
import flatnet.testing
from flatnet_jit import JitBackend, driver, machine, packing
from flatnet_jit.architecture import Architecture
from flatnet_jit.passes import plan_passes
from flatnet_jit.writing import forward
from tests import helpers
from tests.helpers import DTYPES, LAYOUTS, SPELLINGS, TRUTH_TABLE, XOR, make, rows_for

CPUS = [None, "x86-64", "x86-64-v2"] if platform.machine() == "x86_64" else [None]
if "avx512f" in machine.find_cpu(None).features:
    CPUS.append("x86-64-v3")
EXAMPLES = int(os.environ.get("JIT_EXAMPLES", "250"))  # Fewer under an emulator.
ELEMENTWISE = [name for name in flatnet.ACTIVATIONS if flatnet.Activation(name).is_elementwise]
GROWING_ERROR = ["gelu", "gelu_tanh", "sin", "exp"]
WIDTHS = st.one_of(st.integers(1, 20), st.integers(21, 140), st.sampled_from([64, 96, 128, 191, 256, 333, 517]))
ROWS = st.one_of(st.integers(1, 14), st.integers(15, 300))


def assert_close(got, network, rows):
    assert got.dtype == network.dtype
    tolerance = 1e-4 if network.dtype == "float32" else 1e-12
    np.testing.assert_allclose(got, helpers.forward(network, rows), atol=tolerance, rtol=tolerance)


def fenced(array, at_end):
    """Copy an array to where reading one byte too far, on that side, ends the process."""
    pages = -(-array.nbytes // mmap.PAGESIZE)
    memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * mmap.PAGESIZE), np.uint8)
    for page in (0, pages + 1):
        assert (
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + page * mmap.PAGESIZE), mmap.PAGESIZE, 0)
            == 0
        )
    start = (pages + 1) * mmap.PAGESIZE - array.nbytes if at_end else mmap.PAGESIZE
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[:] = array
    return copy


@pytest.mark.parametrize("cpu", CPUS)
def test_conforms(cpu):
    flatnet.testing.assert_conforms(JitBackend(cpu))


def test_auto_takes_it_for_long_work():
    assert flatnet.prepare(flatnet.Network(*XOR)).backend.name == "jit"
    assert flatnet.prepare_population(XOR[0]).backend.name == "jit"
    assert flatnet.network_forward(TRUTH_TABLE, *XOR, backend="jit") == [[0], [1], [1], [0]]


@settings(max_examples=EXAMPLES)
@given(st.data(), st.lists(WIDTHS, min_size=2, max_size=4), ROWS, st.sampled_from(CPUS), st.sampled_from([1, 2, 5]))
def test_random_shapes_rows_and_strides(data, sizes, count, cpu, threads):
    # A hidden exp amplifies rounding past any fixed tolerance, so it is drawn only for the last layer.
    hidden = data.draw(st.sampled_from(["relu"] * 8 + [name for name in SPELLINGS if name != "exp"]))
    last = data.draw(st.sampled_from(["relu"] * 8 + SPELLINGS))
    network = make(sizes, hidden, last, data.draw(st.sampled_from(DTYPES)), steps=data.draw(st.booleans()))
    rows = rows_for(network, count)
    rows[np.abs(rows) < data.draw(st.sampled_from([0, 1.5, 9]))] = 0
    rows[data.draw(st.integers(0, count)) :][:1, -1] = np.nan
    arrangements = [np.asfortranarray(rows), rows.repeat(2, axis=0)[::2], fenced(rows, True), fenced(rows, False)]
    run = flatnet.prepare(network, JitBackend(cpu), threads)
    for batch in arrangements:
        assert_close(run(batch), network, rows)


@settings(max_examples=EXAMPLES)
@given(helpers.general_networks(widths=WIDTHS), ROWS, st.sampled_from(CPUS), st.sampled_from([1, 2]), st.booleans())
def test_random_operations(network, count, cpu, threads, at_end):
    rows = fenced(rows_for(network, count), at_end)
    helpers.assert_within_rounding(flatnet.prepare(network, JitBackend(cpu), threads)(rows), network, rows)


@settings(max_examples=EXAMPLES)
@given(
    st.data(),
    st.lists(WIDTHS, min_size=2, max_size=3),
    st.one_of(st.just(1), ROWS),
    st.integers(1, 9),
    st.sampled_from(LAYOUTS),
    st.booleans(),
)
def test_random_populations(data, sizes, count, members, layout, bias):
    dtype, activation = data.draw(st.sampled_from(DTYPES)), data.draw(st.sampled_from(["relu", "tanh"]))
    recipe = {"layout": layout, "bias": bias, "activation": activation, "output_activation": "softmax"}
    run = flatnet.prepare_population(sizes, dtype, JitBackend(data.draw(st.sampled_from(CPUS))), **recipe)
    random = np.random.default_rng(0)
    params = fenced(random.normal(0, 0.1, (members, run.param_count)).astype(dtype), data.draw(st.booleans()))
    own = fenced(random.normal(size=(members, count, sizes[0])).astype(dtype), True)
    for flat, rows, got, shared in zip(params, own, run(own, params), run(own[0], params), strict=True):
        assert_close(got, network := flatnet.Network.from_flat(sizes, flat, **recipe), rows)
        assert_close(shared, network, own[0])
    params.flat[data.draw(st.integers(0, params.size - 1))] = data.draw(st.sampled_from([np.nan, -np.inf]))
    with pytest.raises(flatnet.ModelError, match="finite"):
        run(own, params)


@settings(max_examples=EXAMPLES // 2)
@given(st.data(), st.integers(1, 35), st.integers(1, 35), st.integers(64, 700), st.sampled_from(CPUS))
def test_random_large_batches_with_neurons_that_are_off(data, inputs, outputs, count, cpu):
    """Such narrow networks run with rows across the lanes. The rows grow, so neurons are off only in some tiles."""
    sizes = [inputs, data.draw(st.integers(17, 51)), 19, outputs]
    first, *rest = make(sizes, "relu", data.draw(st.sampled_from(["identity", "softmax"]))).layers
    network = flatnet.Network.from_layers([(first.weights, first.biases - 1, "relu"), *rest])
    network = network.astype(data.draw(st.sampled_from(DTYPES)))
    rows = rows_for(network, count) * (np.linspace(0, 1, count)[:, None] ** 4).astype(network.dtype)
    rows[data.draw(st.integers(0, count - 1)), 0] = np.nan
    rows = fenced(rows, data.draw(st.booleans()))
    alone, shared = (flatnet.prepare(network, JitBackend(cpu), threads)(rows) for threads in (1, 3))
    assert_close(alone, network, rows)
    np.testing.assert_array_equal(alone, shared)


@pytest.mark.parametrize("vectors", [5, 6, 7, 9, 11])
def test_vectors_and_rows_that_are_left_over_from_whole_tiles(vectors):
    lanes = machine.find_cpu(None).vector_bytes // 4
    network = make([300, vectors * lanes - 1], "tanh", "tanh", "float32")
    run = flatnet.prepare(network, "jit", 2)
    for count in (1, 3, 4, 6, 7, 8, 9, 13, 50):
        assert_close(run(rows := fenced(rows_for(network, count), at_end=True)), network, rows)


@pytest.mark.parametrize("layout", ["native", "keras"])
def test_a_large_population_on_one_row(layout):
    recipe = {"layout": layout, "activation": "tanh", "output_activation": "identity"}
    run, peer = (flatnet.prepare_population([5, 21, 3], "float64", name, 2, **recipe) for name in ("jit", "numpy"))
    random = np.random.default_rng(0)
    params, own = random.normal(size=(5003, run.param_count)), random.normal(size=(5003, 1, 5))
    own[77, 0, 2] = np.nan
    for batch in (own, own[0]):
        np.testing.assert_allclose(run(batch, params), peer(batch, params), atol=1e-13)


def test_nothing_is_written_outside_its_memory():
    """Python's debug allocator fences each block that the kernels get, and checks the fences when it is freed."""
    program = """
import itertools, sys, flatnet
sys.path.append(sys.argv[1])
from tests.helpers import make, rows_for, with_every_operation
for width, rows, last in itertools.product([1, 3, 8, 9, 17, 100, 256], [1, 2, 5, 7, 49, 97], ["tanh", "softmax"]):
    network = make([width, 130, width], "relu", last, "float32", steps=rows % 2)
    flatnet.prepare(network, "jit")(rows_for(network, rows))
    flatnet.prepare_population(network.sizes, backend="jit")(rows_for(network, rows), [network.params] * 2)
    flatnet.prepare(with_every_operation(width), "jit")(rows_for(network, rows))
"""
    subprocess.run([sys.executable, "-X", "dev", "-c", program, helpers.ROOT], check=True)


def test_a_clean_exit_under_an_allocator_that_spoils_freed_memory():
    program = f"import flatnet; run = flatnet.prepare(flatnet.Network{XOR}, 'jit'); run([[0, 1]])"
    helpers.process(program, python=["-c"], env=os.environ | {"PYTHONMALLOC": "malloc", "MALLOC_PERTURB_": "170"})


@pytest.mark.parametrize(
    "call",
    [
        "flatnet.prepare(network, 'jit')(rows)",
        "flatnet.prepare_population(network.sizes, 'float64', 'jit')(rows, [network.params] * 2)",
    ],
)
def test_a_signal_ends_a_call_that_would_take_hours(call):
    program = f"""
import signal, sys, flatnet, numpy as np
network, rows = flatnet.Network([1, 3000, 3000, 1], np.ones(9_012_001)), np.ones((50_000_000, 1))
signal.signal(signal.SIGVTALRM, lambda *_: sys.exit(7))
signal.setitimer(signal.ITIMER_VIRTUAL, 3)
{call}"""
    helpers.process(program, python=["-c"], status=7)


def test_a_job_of_several_laps():
    network = make([2, 300, 300, 2], "tanh")
    rows = rows_for(network, 1000)
    many, wanted = np.tile(rows, (130, 1)), np.tile(helpers.forward(network, rows), (130, 1))
    for threads in (1, 2):
        np.testing.assert_allclose(flatnet.prepare(network, "jit", threads)(many), wanted, atol=1e-12)
    run = flatnet.prepare_population(network.sizes, "float64", "jit", activation="tanh")
    np.testing.assert_allclose(run(rows, [network.params] * 130).reshape(-1, 2), wanted, atol=1e-12)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("activation", [name for name in ELEMENTWISE if name not in GROWING_ERROR])
def test_activations_over_their_whole_range(dtype, activation):
    magnitudes = np.r_[np.geomspace(1e-30, np.finfo(dtype).max / 4, 3000), np.linspace(0, 40, 40_000)]
    rows = np.r_[magnitudes, -magnitudes].astype(dtype)[:, None]
    network = flatnet.Network([1, 1], np.array([1, 0], dtype), [activation])
    unit, got = np.finfo(dtype).eps, flatnet.prepare(network, "jit")(rows)
    np.testing.assert_allclose(got, helpers.forward(network, rows), atol=2 * unit, rtol=2 * unit)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("activation", GROWING_ERROR)
@pytest.mark.parametrize("cpu", CPUS)
def test_activations_whose_error_grows_with_their_input(dtype, activation, cpu):
    rows = np.linspace(-80, 80, 80_001).astype(dtype)[:, None]
    network = flatnet.Network([1, 1], np.array([1, 0], dtype), [activation])
    got, wanted = flatnet.prepare(network, JitBackend(cpu))(rows), helpers.forward(network, rows)
    size = wanted if activation == "exp" else 1
    assert (np.abs(got - wanted) <= np.finfo(dtype).eps * (3 + 2 * np.abs(rows)) * size).all()


def test_rounded_rows_equal_the_references():
    params, rows = make([6, 9, 4]).params.round(2), np.random.default_rng(0).normal(size=(2000, 6)).round(1)
    reference = flatnet.prepare(flatnet.Network([6, 9, 4], params), "pure")(rows).tolist()
    jit = flatnet.network_forward(rows, [6, 9, 4], params, backend="jit")
    assert jit == [[round(value, 4) for value in row] for row in reference]


def test_a_very_wide_layer_on_a_small_stack():
    network = make([2, 3_000_000, 2])
    run, rows, usual = flatnet.prepare(network, "jit"), rows_for(network, 7), threading.stack_size(2**18)
    try:
        with ThreadPoolExecutor(1) as pool:
            assert_close(pool.submit(run, rows).result(), network, rows)
    finally:
        threading.stack_size(usual)


@pytest.mark.parametrize("limit", ["1", "2"])
def test_it_follows_omp_num_threads(limit, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)  # A Dask cluster in an earlier test leaves it set.
    program = """
import os, numpy as np, flatnet
run, before = flatnet.prepare(flatnet.Network([64, 64], np.ones(65 * 64)), "jit"), len(os.listdir("/proc/self/task"))
run(np.ones((50_000, 64)))
print(len(os.listdir("/proc/self/task")) - before)
"""
    helpers_started = subprocess.check_output(
        [sys.executable, "-c", program], env=os.environ | {"OMP_NUM_THREADS": limit}
    )
    assert int(helpers_started) == min(int(limit), flatnet.default_threads()) - 1


def test_it_needs_no_typed_pointers():
    program = f"import flatnet; assert flatnet.prepare(flatnet.Network{XOR}, 'jit')([[0, 1]]) == 1"
    environment = os.environ | {"LLVMLITE_ENABLE_IR_LAYER_TYPED_POINTERS": "0"}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


def test_many_callers_share_the_helpers():
    network = make([200, 400, 30], "tanh")
    run, batches = flatnet.prepare(network, "jit", 3), [rows_for(network, count) for count in (1, 8, 300)]
    wanted = [flatnet.prepare(network, "jit", 1)(batch) for batch in batches]
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(lambda turn: np.array_equal(run(batches[turn % 3]), wanted[turn % 3]), range(3000)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_after_a_fork_in_mid_call():
    network = make([64, 64, 3])
    run, rows = flatnet.prepare(network, "jit", 2), rows_for(network, 20_000)

    def in_the_child():
        assert np.array_equal(run(rows), wanted)
        assert_close(flatnet.prepare(other := make([3, 7, 5]), "jit")(rows[:, :3]), other, rows[:, :3])

    wanted = run(rows)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: [run(rows) for _ in range(300)])
        child = multiprocessing.get_context("fork").Process(target=in_the_child, daemon=True)
        child.start()
        child.join(60)
    assert child.exitcode == 0


def test_code_that_is_freed_by_the_cycle_collector():
    program = """
import gc, flatnet
gc.disable()  # So that one collection meets all the objects, in the order they were made.
cycle = [flatnet.prepare(flatnet.Network([2, width], [1] * 3 * width), "jit") for width in range(1, 80)]
cycle.append(cycle)
del cycle
gc.collect()
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_a_prepared_network_outlives_the_cache_and_pickles_small():
    run = flatnet.prepare(flatnet.Network(*XOR), "jit")
    for width in range(1, 80):
        flatnet.prepare(make([1, width]), "jit")
    assert len(pickled := pickle.dumps(run)) < 1000
    assert run(TRUTH_TABLE).tolist() == pickle.loads(pickled)(TRUTH_TABLE).tolist() == [[0], [1], [1], [0]]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("cpu", "marks"),
    [
        (machine.Cpu("x86_64-unknown-linux-gnu", "skylake-avx512", frozenset(["avx512f", "fma"])), ["vfmadd", "zmm"]),
        (machine.Cpu("aarch64-unknown-linux-gnu", "generic", frozenset(["neon"])), ["fmla", "yield"]),
    ],
    ids=["AVX-512", "AArch64"],
)
def test_code_for_other_cpus_compiles(cpu, marks, dtype):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    listings = []

    class Foreign(machine.Machine):
        def load(self, module, target, name):
            module.verify()
            listings.append(target.emit_assembly(module))
            return machine.Compiled(4096)

    foreign, wide = Foreign(cpu, np.dtype(dtype)), make([19, 400, 400, 19], "relu")
    network = flatnet.Network.from_operations([*helpers.with_every_operation(19).operations, *wide.operations])
    for arrangement in ("padded", "columns"):
        passes, _ = plan_passes(foreign, network.astype(dtype), arrangement)
        assert {each.name for each in passes} >= set(flatnet.ACTIVATIONS)
        foreign.compile(forward, shape=Architecture(foreign, arrangement, passes))
    foreign.routine(packing.pack)
    driver.entry_point(foreign)
    assert all(mark in "".join(listings) for mark in marks)
