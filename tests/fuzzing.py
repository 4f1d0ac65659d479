"""Ways to damage a file, for the tests of every reader."""

import copy
import os
import traceback
from functools import cache
from unittest import mock

import pytest
import scipy.io
from hypothesis import strategies as st

import flatnet

FACTOR = int(os.environ.get("FLATNET_FUZZ", "1"))
SCRAPS = [*'\n\r\t ,;|"#[]{}():=-+.e0179\0\N{MINUS SIGN}\ufeff\x0c\u2028\N{SUPERSCRIPT TWO}', "", "nan", "null", "true"]
SCRAPS += ["1e999", "9" * 30, "# ", '""', "[]", "{}", "..."]


@st.composite
def damaged(draw, samples):
    sample = draw(st.sampled_from(samples))
    data = bytearray(sample.encode() if isinstance(sample, str) else sample)
    scraps = st.sampled_from(SCRAPS).map(str.encode) | st.binary(min_size=1, max_size=4)
    for _ in range(draw(st.integers(1, 4))):
        start, scrap = draw(st.integers(0, 2**16)) % (len(data) + 1), draw(scraps)
        length = draw(st.sampled_from([len(scrap)] * 6 + [0, 0, 1, 8, len(data)]))
        data[start : start + length] = scrap
    return bytes(data)


def containers(node):
    if isinstance(node, list | dict) and node:
        yield node
        for child in node.values() if isinstance(node, dict) else node:
            yield from containers(child)


def changed_json(data, document, words):
    """Return a copy of a document with a value or two replaced or removed. New values may be any of ``words``."""
    document = copy.deepcopy(document)
    values = st.recursive(
        st.sampled_from([None, True, 0, -1, 1e-5, 1e39, 10**400, "", *words]),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(words), inner),
        max_leaves=4,
    )
    for _ in range(data.draw(st.integers(1, 2))):
        parts = list(containers(document))
        node = data.draw(st.sampled_from(parts))
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        node[key] = data.draw(values | st.sampled_from(parts[1:] or [0]).map(copy.deepcopy))
        if data.draw(st.integers(0, 5)) == 0:
            del node[key]
    return document


def is_foreseen(error):
    """Whether a reader refused on purpose. flatnet makes an error of a reader's crash too, always in the same place."""
    return _raised_in(error) != _where_crashes_are_caught()


def assert_read_or_refused(path):
    try:
        flatnet.load(path)
    except flatnet.FlatnetError as error:
        if not is_foreseen(error):
            raise


def _raised_in(error):
    place = traceback.extract_tb(error.__traceback__)[-1]
    return place.filename, place.lineno


@cache
def _where_crashes_are_caught():
    scipy.io.savemat("crash.mat", {"w": [1.0, 2.0]})
    with mock.patch("scipy.io.loadmat", return_value=None), pytest.raises(flatnet.FlatnetError) as crash:
        flatnet.load("crash.mat", sizes=[1, 1])
    assert isinstance(crash.value.__cause__, AttributeError | TypeError)
    return _raised_in(crash.value)
