"""Small models that between them reach every kind of host kernel, and a C program to call them."""

import shutil
import subprocess
from importlib.util import find_spec

import numpy as np
import pytest

from rowcast.dialects import build as b
from rowcast.driver import pipeline
from rowcast.options import Options
from tests.support.onnx_models import node, normal, save_model


def need_tools(*tools):
    for tool in tools:
        if shutil.which(tool) is None:
            pytest.skip(f"{tool} is not installed")


def need_opencl():
    if find_spec("pyopencl") is None:
        pytest.skip("pyopencl is not installed")
    from rowcast.targets.opencl.program import DeviceError, choose_device

    try:
        choose_device()
    except DeviceError as error:
        pytest.skip(str(error))


def compile_graph(graph, **options):
    return pipeline.compile_module(graph.module, Options(**options))


def product(folder, m, k, n, constant=True):
    """relu(a @ b + bias)."""
    inputs, weights = {"a": normal(m, k)}, {"bias": normal(n, seed=2)}
    (weights if constant else inputs)["b"] = normal(k, n, seed=1)
    nodes = [node("Gemm", "a b bias", "p"), node("Relu", "p", "y")]
    return save_model(folder, nodes, inputs, weights), inputs


def small_network(folder):
    """A convolution, a depthwise one, pooling, a dense layer and a softmax, all of odd sizes."""
    inputs = {"x": normal(1, 3, 11, 13)}
    weights = {
        "w": normal(10, 3, 3, 3, scale=0.3),
        "d": normal(10, 1, 3, 3, scale=0.3),
        "m": normal(90, 67, scale=0.3),
    }
    nodes = [
        node("Conv", "x w", "c", pads=[1, 1, 1, 1]),
        node("Tanh", "c", "t"),
        node("Conv", "t d", "e", group=10, strides=[2, 2], pads=[1, 1, 1, 1]),
        node("MaxPool", "e", "p", kernel_shape=[2, 2], strides=[2, 2]),
        node("Flatten", "p", "f"),
        node("MatMul", "f m", "l"),
        node("Softmax", "l", "y"),
    ]
    return save_model(folder, nodes, inputs, weights), inputs


def running_sum():
    """Adds its input to its state, and refuses a negative input."""
    with b.Graph() as graph:
        x = graph.input("x", (5,), np.float32)
        with b.layer("guard"):
            b.check((x >= 0.0).all(), 'x is "negative"')
        total = graph.state("total", np.arange(5, dtype=np.float32)) + x
        graph.output("y", total)
        graph.update("total", total)
    return graph


# Every tensor ends where a page that may not be touched begins.
_MAIN = """
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include "model.h"

static void *guarded(size_t bytes) {
    size_t page = sysconf(_SC_PAGESIZE), room = (bytes + page - 1) / page * page;
    char *start = mmap(0, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(start + room, page, PROT_NONE)) abort();
    return start + room - bytes;
}

int main(void) {
    float *x = guarded(4 * MODEL_IN_X_ELEMENTS), *y = guarded(4 * MODEL_OUT_Y_ELEMENTS);
    void *workspace = guarded(MODEL_WORKSPACE_BYTES);
#ifdef MODEL_STATE_BYTES
    void *state = guarded(MODEL_STATE_BYTES);
    model_reset(state);
#endif
    while (fread(x, 4, MODEL_IN_X_ELEMENTS, stdin)) {
#ifdef MODEL_STATE_BYTES
        int code = model_run(x, y, state, workspace);
#else
        int code = model_run(x, y, workspace);
#endif
        if (code) {
            fputs(model_error(code), stderr);
            return 3;
        }
        fwrite(y, 4, MODEL_OUT_Y_ELEMENTS, stdout);
    }
    return 0;
}
"""


def link(folder, program=None, compiler="gcc", flags=()):
    """An executable that runs a model from `x` on its standard input to `y` on its output."""
    need_tools(compiler)
    if program is not None:
        program.save(folder / "model.o")
        (folder / "model.h").write_text(program.header())
    (folder / "main.c").write_text(_MAIN)
    strict = ["-Wall", "-Wextra", "-Werror", "-Wl,--fatal-warnings"]
    command = [compiler, *strict, *flags, "main.c", "model.o", "-lm", "-o", "main"]
    subprocess.run(command, cwd=folder, check=True, timeout=120)
    return folder / "main"


def execute(command, *frames):
    data = b"".join(np.asarray(frame, np.float32).tobytes() for frame in frames)
    return subprocess.run(command, input=data, capture_output=True, timeout=120, check=False)
