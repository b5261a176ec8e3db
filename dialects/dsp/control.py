"""Run-time checks, and the bridges to the scalars that `scf` counts and branches on."""

from rowcast.dialects.dsp.definition import AttributeKind, Group, OpDef, require
from rowcast.dialects.types import BOOL, Array, TensorType
from rowcast.support.errors import TrapError


def _flag_type(flag: TensorType) -> TensorType:
    require(flag == TensorType((), BOOL), "the operand must be a tensor<i1>")
    return flag


def _check_type(ok: TensorType, *, message: str) -> None:
    _flag_type(ok)


def _check(ok: Array, *, message: str) -> None:
    if not ok:
        raise TrapError(message)


DEFINITIONS = (
    OpDef(
        "check",
        Group.CONTROL,
        "Stops the program with `message` unless ok holds. It has no result, and is never dead.",
        ("ok",),
        _check_type,
        _check,
        {"message": AttributeKind.STRING},
        has_result=False,
    ),
    OpDef(
        "from_scalar",
        Group.CONTROL,
        "An i32, such as the counter of an `scf.for`, as a tensor<i32>.",
        ("x",),
        lambda x: x,
        lambda x: x,
        scalars={"x": "i32"},
    ),
    OpDef(
        "to_scalar",
        Group.CONTROL,
        "A tensor<i1> as the i1 that `scf.if` and `scf.condition` take.",
        ("x",),
        _flag_type,
        lambda x: x,
        scalars={"result": "i1"},
    ),
)
