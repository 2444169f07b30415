import enum
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ipubuild.engine.encoding import DecodeError, Ref, decode, encode, refer


@dataclass(frozen=True)
class Record:
    left: int
    right: int


class Pair(NamedTuple):
    left: int
    right: int


class Colour(enum.StrEnum):
    RED = "red"


scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()
values = st.recursive(
    scalars, lambda it: st.lists(it) | st.lists(it).map(tuple) | st.dictionaries(st.text() | st.integers(), it)
)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(values)
def test_values_survive_with_their_types(value):
    data = encode(value).data
    assert decode(data) == value
    assert encode(decode(data)).data == data


def test_values_that_python_calls_equal_differ():
    alike = [1, 1.0, True, "1", b"1", (1, 2), [1, 2], Pair(1, 2), Record(1, 2), {1: 2}, frozenset({1, 2})]
    alike += ["red", Colour.RED, 0.0, -0.0, np.array([1, 2], np.int32), np.array([1, 2]), np.array([[1, 2]])]
    assert len({refer(value).digest for value in alike}) == len(alike)


def test_dict_order_strides_byte_order_and_aliasing_change_nothing():
    array = np.arange(12, dtype=np.int32).reshape(3, 4)
    plain = {"a": array, "b": array}
    odd = {"b": np.asfortranarray(array), "a": np.repeat(array.astype(">i4"), 2, axis=1)[:, ::2]}
    assert encode(plain).data == encode(odd).data


def test_decoded_arrays_are_read_only():
    empty, scalar, full = decode(encode((np.zeros((0, 3)), np.array(5), np.arange(3))).data)
    assert (empty.shape, scalar.shape, full.tolist()) == ((0, 3), (), [0, 1, 2])
    with pytest.raises(ValueError, match="read-only"):
        full[0] = 1


def test_references_are_listed_but_not_inlined():
    inner = refer(np.arange(1000))
    encoded, found = encode((inner, Record(1, 2))), []
    assert len(encoded.data) < 200
    assert decode(encoded.data, refs=found) == (Ref(inner.digest), Record(1, 2))
    assert found == [inner]


@pytest.mark.parametrize("value", [object(), {1}, print, np.array([None])])
def test_what_has_no_canonical_form_is_refused(value):
    with pytest.raises(TypeError, match="cannot encode"):
        encode(value)


def test_stored_data_names_no_code_to_run():
    data = encode(Record(1, 2)).data
    with pytest.raises(DecodeError):
        decode(data, plain=True)
    name = f"{__name__}:Record".encode()
    for other in (b"subprocess:Popen", b"this:s"):
        with pytest.raises(DecodeError):
            decode(data.replace(name, other.ljust(len(name))))
