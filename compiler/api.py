"""`rowcast.compile`."""

from os import PathLike
from pathlib import Path
from typing import Any

from rowcast.driver.pipeline import build
from rowcast.options import OptionError, Options, StrPath
from rowcast.runtime.program import Program
from rowcast.support.file_guard import guarding
from rowcast.support.interrupts import interruptible


def compile(model: StrPath, **options: Any) -> Program:
    """Compile an ONNX, TensorFlow, TFLite or NNL model, a system of models, or a dump.

    The keywords are the fields of `rowcast.options.Options`. The usual ones:

    target       "dsp2048" (the default), "dsp1024", "ideal", a machine's file, "cpu", "opencl",
                 or a chip such as "cortex-m55" or "hexagon"
    precision    "fp32" (the default), "fp16", "int8", "int16", or for the weights alone "w8", "w4"
    memory       the most SRAM that the object may take, in bytes
    opt_level    0 scalar loops; 1 vectorised, without register blocking; 2 (the default) everything
    shapes       {input: shape}, for inputs with open dimensions
    dims         {symbolic dimension: size}, or (least, most) for one known at run time
    constants    {input: value}, for inputs that are fixed at compile time
    state        {input: output}, for values that last from one call to the next
    inputs       tensors at which the graph starts
    outputs      tensors at which the graph ends
    calibration  for int8 and int16: input dicts, or a file of samples or of ranges
    library      call the handwritten kernels instead of generating code
    plugins      Python files that add operators, rewrites or passes
    dump_ir      a folder for the IR after every pass

    Whatever is wrong with the model or the options raises a `RowcastError`.
    """
    if not isinstance(model, str | PathLike):
        raise OptionError(
            f"the model must be a path, not a {type(model).__name__}: save it to a file first"
        )
    checked = Options.from_keywords(options)
    with interruptible(), guarding() as guard:
        program = build(Path(model), checked)
    program.sources = tuple(guard.inputs.values())
    return program
