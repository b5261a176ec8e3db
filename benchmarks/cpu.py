"""The `cpu` target against onnxruntime and BLAS, and the `opencl` target on the device at hand."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter
from onnx import TensorProto, helper
from threadpoolctl import threadpool_info, threadpool_limits

import rowcast
from benchmarks.record import SHARED, record
from benchmarks.workloads import Workload, generated, host, read_case
from rowcast.models.catalogue import EXAMPLES
from rowcast.reports.table import markdown_table
from rowcast.targets.opencl.program import DeviceError, choose_device

SIDE = 1024
FLOPS = 2 * SIDE**3
ON_OPENCL = ("speech", "recommender-ncf", "recommender-dlrm")


def main() -> None:
    against_blas()
    against_onnxruntime()
    against_xnnpack()
    on_opencl()


def against_onnxruntime() -> None:
    found = (
        path for group in ("first", "more") for path in SHARED.glob(f"models/{group}/*/*.onnx")
    )
    folders = sorted({path.parent for path in found})
    if not folders:
        print("skipped: the third-party models in ../shared are absent")
        return
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    rows, ratios = [], []
    for folder in folders:
        workload = read_case(folder).workload
        session = onnxruntime.InferenceSession(workload.path, settings)
        fixed = {
            name: np.array(each) for name, each in workload.options.get("constants", {}).items()
        }
        peer = partial(session.run, None, workload.inputs | fixed)
        theirs, ours = _medians([peer, _checked(workload, target="cpu")], 101, time.perf_counter)
        ratios.append(theirs / ours)
        rows.append(
            (folder.name, f"{theirs * 1e6:,.0f}", f"{ours * 1e6:,.0f}", f"{ratios[-1]:.2f}")
        )
    rows.append(("geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}"))
    table = markdown_table(("model", "onnxruntime, µs", "rowcast, µs", "speed-up"), rows)
    record(
        "docs/results.md",
        "cpu-models",
        f"{table}\n\nonnxruntime {onnxruntime.__version__}; {host()}.",
    )


def against_xnnpack() -> None:
    rows, ratios = [], []
    for file in sorted(SHARED.glob("models/tflite/*int8*/case.json")):
        workload = read_case(file.parent).workload
        calls = [_in_litert(workload), _checked(workload, target="cpu")]
        theirs, ours = _medians(calls, 101, time.perf_counter)
        ratios.append(theirs / ours)
        rows.append(
            (workload.name, f"{theirs * 1e6:,.0f}", f"{ours * 1e6:,.0f}", f"{ratios[-1]:.2f}")
        )
    if rows:
        rows.append(("geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}"))
        table = markdown_table(("model", "LiteRT, µs", "rowcast, µs", "speed-up"), rows)
        record(
            "docs/results.md",
            "cpu-int8",
            f"{table}\n\nLiteRT {version('ai-edge-litert')}; {host()}.",
        )


def _in_litert(workload: Workload) -> Callable[[], object]:
    interpreter = Interpreter(str(workload.path), num_threads=1)
    interpreter.allocate_tensors()
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()

    def call() -> object:
        for port in inputs:
            interpreter.set_tensor(port["index"], workload.inputs[port["name"]])
        interpreter.invoke()
        return [interpreter.get_tensor(port["index"]) for port in outputs]

    return call


def against_blas() -> None:
    workload = _product()
    a, b = workload.inputs["a"], workload.inputs["b"]
    calls: list[Callable[[], object]] = [partial(np.matmul, a, b), _checked(workload, target="cpu")]
    with threadpool_limits(1):
        blas, ours = _medians(calls, 41, time.thread_time)
    rows = [
        (name, f"{seconds * 1e3:.1f}", f"{FLOPS / seconds / 1e9:.1f}", f"{blas / seconds:.0%}")
        for name, seconds in (("NumPy", blas), ("rowcast", ours))
    ]
    libraries = ", ".join(
        f"{each['internal_api']} {each['version']} ({each.get('architecture', 'any')} kernels)"
        for each in threadpool_info()
        if each["user_api"] == "blas"
    )
    table = markdown_table(("", "ms", "GFLOP/s", "of BLAS"), rows)
    record("docs/results.md", "blas", f"{table}\n\nNumPy with {libraries}; {host()}.")


def on_opencl() -> None:
    try:
        device = choose_device()
    except DeviceError as error:
        print(f"skipped: {error}")
        return
    workloads = [*(generated(name, EXAMPLES[name].build()) for name in ON_OPENCL), _product()]
    rows = []
    for workload in workloads:
        (seconds,) = _medians([_checked(workload, target="opencl")], 21, time.perf_counter)
        rows.append((workload.name, f"{seconds * 1e3:.2f}"))
    where = f"`{device.name}`, through {device.platform.name} {device.driver_version}; {host()}."
    record("docs/results.md", "opencl", f"{markdown_table(('model', 'ms'), rows)}\n\n{where}")


def _product() -> Workload:
    """Both factors come at run time, as they do to BLAS."""
    a, b, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [SIDE] * 2) for name in "aby")
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["a", "b"], ["y"])], "product", [a, b], [y]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)
    return generated(f"product-{SIDE}", model)


def _checked(workload: Workload, **options: str) -> Callable[[], rowcast.Result]:
    """One call of the compiled model, which has given the right answer."""
    call = partial(workload.compile(**options).run, workload.inputs)
    workload.check(call().outputs)
    return call


def _medians(
    calls: list[Callable[[], object]], rounds: int, clock: Callable[[], float]
) -> list[float]:
    """The calls take turns, so that other work on the machine slows them alike."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, own in zip(calls, times, strict=True):
            start = clock()
            call()
            own.append(clock() - start)
    return [statistics.median(own) for own in times]
