import re
from dataclasses import fields

import numpy as np
import pytest

import rowcast
from rowcast.cli import COMMANDS, command_parser
from rowcast.commands.model_flags import read_options
from rowcast.options import Options


def options_of(*flags):
    return read_options(command_parser("compile").parse_args(["model.onnx", *flags]))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"precison": "fp16"}, "did you mean 'precision'"),
        ({"precision": "fp64"}, "fp32, fp16, int16, int8, w8 or w4"),
        ({"precision": "int8"}, "--calibration"),
        ({"layer_precision": {"conv*": "int8"}}, "--calibration"),
        ({"layer_precision": {"conv*": "half"}}, "fp32, fp16, int16, int8, w8 or w4"),
        ({"max_error": 0.1}, "--calibration"),
        ({"max_error": float("nan"), "calibration": []}, "above 0"),
        ({"calibration": {"x": np.zeros(3)}}, "one dict of inputs for each sample"),
        ({"fusion": "no"}, "True or False"),
        ({"min_snr": float("nan")}, "decibels"),
        ({"opt_level": 3}, "0, 1 or 2"),
        ({"opt_level": "2"}, "0, 1 or 2"),
        ({"shapes": {"x": (1, -4)}}, "shape of 'x'"),
        ({"shapes": {"x": 4}}, "shape of 'x'"),
        ({"shapes": (1, 4)}, "must be a dict"),
        ({"dims": {"batch": 1.5}}, "sizes"),
        ({"outputs": "logits"}, "list of names"),
        ({"target": 2048}, "name or path"),
        ({"target": "dsp9"}, "dsp2048"),
        ({"target": "cpu", "library": True}, "--library"),
        ({"routines": ["mine.s"]}, "needs --library"),
        ({"target": "cpu", "symbol_prefix": "my-model"}, "C identifier"),
        ({"threads": 4}, "--target cpu"),
    ],
)
def test_a_wrong_option_is_named(keywords, message):
    with pytest.raises(rowcast.RowcastError, match=message):
        rowcast.compile("absent.onnx", **keywords)


def test_a_model_in_memory_is_refused():
    with pytest.raises(rowcast.OptionError, match="save it to a file"):
        rowcast.compile(b"\x08\x07")


def test_no_flags_give_the_defaults():
    options = options_of()
    assert options == Options(note=options.note)


def test_flags_become_options():
    options = options_of(
        *["--shape", "a=b=1x49x10", "--shape", "s=", "--shape", "t=[2,3]", "--dim", "batch=4"],
        *["--const", "sr=16000", "--const", "axes=1,2", "--const", "on=True", "--const", "k=1e-3"],
        *["--state", "h=hn", "--output-at", "y", "-O1", "--no-prefetch"],
    )
    assert options_of("--const", "k=.5,-inf").constants == {"k": [0.5, -np.inf]}
    assert options.shapes == {"a=b": (1, 49, 10), "s": (), "t": (2, 3)}
    assert options.constants == {"sr": 16000, "axes": [1, 2], "on": True, "k": 0.001}
    assert (options.dims, options.state, options.outputs) == ({"batch": 4}, {"h": "hn"}, ["y"])
    assert (options.opt_level, options.prefetch, options.fusion) == (1, False, True)


def test_every_option_has_a_flag_and_is_documented(root):
    given = vars(command_parser("compile").parse_args(["model.onnx"]))
    page = (root / "docs/python.md").read_text()
    assert [field.name for field in fields(Options) if field.name not in given] == ["note"]
    assert [field.name for field in fields(Options) if f"`{field.name}" not in page] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_documented(root, command):
    manual = "".join(page.read_text() for page in root.glob("docs/*.md"))
    flags = re.findall(r"^ +(?:-\w.*?, )?(--[\w-]+)", command_parser(command).format_help(), re.M)
    assert "--help" in flags
    assert [flag for flag in flags if flag not in manual] == []
