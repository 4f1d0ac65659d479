"""Rounded rows are those of the reference, whichever backend ran."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import flatnet
from tests.helpers import BACKENDS, SPELLINGS, make, rows_for


def rounded(network, rows, backend):
    return [[round(value, 4) + 0.0 for value in row] for row in flatnet.prepare(network, backend)(rows).tolist()]


def assert_reference_rows(network, rows):
    options = {"activation": network.activations[:-1] or "relu", "output_activation": network.activations[-1]}
    wanted = repr(rounded(network, rows, "pure"))
    for backend in ("auto", *BACKENDS):
        got = flatnet.network_forward(rows.tolist(), network.sizes, network.params, backend=backend, **options)
        assert repr(got) == wanted, backend


@settings(max_examples=60)
@given(
    st.lists(st.integers(1, 9), min_size=2, max_size=5),
    st.integers(0, 9999),
    st.sampled_from(["relu", "leaky_relu:0.5"]),
)
def test_short_decimals(sizes, seed, activation):
    network = make(sizes, activation, seed=seed)
    network = flatnet.Network(sizes, network.params.round(1 + seed % 2), network.activations)
    assert_reference_rows(network, rows_for(network, 60, seed).round(2))


def test_ties_are_what_makes_that_hard():
    network = flatnet.Network([6, 8, 4], make([6, 8, 4]).params.round(2))
    rows = rows_for(network, 500).round(1)
    assert rounded(network, rows, "numpy") != rounded(network, rows, "pure")
    assert_reference_rows(network, rows)


def test_ties_in_a_deep_network():
    layers = [(np.eye(6), np.zeros(6), "relu"), ([[900] * 6, [-899.9] * 6] * 3, np.zeros(6), "identity")]
    averaging = [(np.full((6, 6), 0.5), np.full(6, 0.01), "relu"), (np.eye(6) / 10, np.zeros(6), "relu")]
    network = flatnet.Network.from_layers((layers + averaging) * 2)
    rows = rows_for(network, 6000).round(2)
    assert rounded(network, rows, "numpy") != rounded(network, rows, "pure")
    assert_reference_rows(network, rows)


def test_weights_in_eighths():
    network = flatnet.Network([9, 40, 5], np.round(make([9, 40, 5]).params * 8) / 8)
    assert_reference_rows(network, (rows_for(network, 2000) > 0) * 1.0)


@pytest.mark.parametrize("scale", [1e6, 1e9, 1e14])
def test_large_outputs(scale):
    network = make([13, 70, 33, 7])
    assert_reference_rows(network, rows_for(network, 300) * scale)


@pytest.mark.parametrize("activation", SPELLINGS)
def test_every_bit_counts_in_huge_outputs(activation):
    """Outputs past 1e15 have no decimals to round, so the last bit of every sum and activation shows."""
    first, second = make([11, 30, 4], activation).layers
    network = flatnet.Network.from_layers([first, (second.weights * 1e18, second.biases, "identity")])
    assert_reference_rows(network, rows_for(network, 40))


@pytest.mark.parametrize("orders", [5, 20, 150])
def test_terms_of_very_different_sizes(orders):
    """Powers of two make sums that land on a tie between two floats, which the smallest term then decides."""
    random = np.random.default_rng(orders)
    weights = random.choice([-1, 1], (40, 12)) * 2.0 ** random.integers(60, 60 + 3 * orders, (40, 12))
    rows = random.choice([-1, 0, 1, 3], (300, 12)) * 2.0 ** random.integers(0, 3 * orders, (300, 12))
    assert_reference_rows(flatnet.Network.from_layers([(weights, np.ones(40), "identity")]), rows)


@pytest.mark.parametrize("backend", ["auto", "numpy"])
@pytest.mark.parametrize("decimals", [0, 2, 4, 7])
def test_rounding_is_pythons(backend, decimals):
    ties = (np.arange(-3000, 3000) + 0.5) / 10**decimals
    for values in (ties.tolist(), [-1e-9, -0.0, 0.123456789], [1e305, 2.0**52 + 1, 5e-324], [2.0**52 + 1]):
        got = flatnet.network_forward([[each] for each in values], [1, 1], [1, 0], backend=backend, decimals=decimals)
        assert repr(got) == repr([[round(value, decimals) + 0.0] for value in values])


def test_rounding_happens_only_at_the_end():
    assert flatnet.network_forward([[1]], [1, 1, 1], [1e-5, 0, 1e5, 0]) == [[1.0]]
    assert flatnet.network_forward([[1]], [1, 1], [1e-5, 0], decimals=None) == [[1e-5]]
