"""Fitting declared inputs to a request."""

import numpy as np
import pytest

from rowcast.frontends import ImportRequest
from rowcast.frontends.signature import DeclaredInput, resolve_inputs, with_open_axes_named
from rowcast.support.errors import ModelError

DECLARED = [
    DeclaredInput("audio", np.dtype(np.float32), ("batch", "time", 3)),
    DeclaredInput("state", np.dtype(np.float32), (2, "batch")),
    DeclaredInput("rate", np.dtype(np.int64), ()),
]


def resolve(**request):
    return resolve_inputs(DECLARED, ImportRequest(**request))


def test_a_leading_dimension_is_1_everywhere_with_one_note():
    notes = []
    inputs = resolve(dims={"time": 9}, note=notes.append)
    assert [port.shape for port in inputs] == [(1, 9, 3), (2, 1), ()]
    assert len(notes) == 1 and "batch" in notes[0]


def test_one_shape_binds_the_symbols_of_other_inputs():
    assert resolve(shapes={"audio": [4, 9, 3]})[1].shape == (2, 4)


def test_constants_take_the_type_of_their_input():
    rate = resolve(dims={"time": 9}, constants={"rate": 16000.0})[2]
    assert rate.is_pinned and rate.value.dtype == np.int64 and rate.value == 16000


def test_state_starts_at_zero_and_stays_a_port():
    state = resolve(dims={"time": 9}, state={"state": "next"})[1]
    assert not state.is_pinned and state.updated_by == "next"
    assert state.value.tolist() == [[0], [0]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--shape audio=1xNx3 or --dim time=N"),
        ({"shapes": {"Audio": (1, 9, 3)}}, "no input named 'Audio'; it has 'audio'"),
        ({"shapes": {"audio": (1, 9, 4)}}, r"\[1, 9, 4\] does not fit \[batch, time, 3\]"),
        ({"shapes": {"audio": (1, 9)}}, "does not fit"),
        ({"shapes": {"audio": (1, -9, 3)}}, "-9 is not a whole number"),
        ({"shapes": {"audio": (1, 9, 3)}, "dims": {"time": 8}}, "does not fit"),
        ({"dims": {"tme": 9}}, "no symbolic dimension named 'tme'"),
        ({"dims": {"time": 9}, "constants": {"rate": 0.5}}, "int64 cannot hold 0.5"),
        ({"dims": {"time": 9}, "constants": {"rate": "fast"}}, "not a number"),
        ({"dims": {"time": 9}, "constants": {"rate": [1, 2]}}, r"\[2\] is not \[\]"),
    ],
)
def test_requests_that_do_not_fit(options, message):
    with pytest.raises(ModelError, match=message):
        resolve(**options)


UNNAMED = [DeclaredInput("x", np.dtype(np.float32), (None, None, 40))]


@pytest.mark.parametrize(
    ("name", "shape"), [("time", (None, "time", 40)), ("batch", ("batch", None, 40))]
)
def test_a_lone_dim_names_the_axis_that_it_suggests(name, shape):
    (port,) = with_open_axes_named(UNNAMED, ImportRequest(dims={name: 4}))
    assert port.shape == shape


def test_a_dim_that_sets_several_axes_says_which():
    notes, ports = [], [*UNNAMED, DeclaredInput("h", np.dtype(np.float32), (2, None))]
    with_open_axes_named(ports, ImportRequest(dims={"time": 4}, note=notes.append))
    assert "'h' as" in notes[0]


def test_outside_tensorflow_a_dim_needs_the_models_own_name():
    with pytest.raises(ModelError, match="no symbolic dimension named 'time'"):
        resolve_inputs(UNNAMED, ImportRequest(dims={"time": 4}))
