"""Objects in C programs: on this machine, and on AArch64 under QEMU."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto

import rowcast
from rowcast.dialects import build as b
from rowcast.intrinsics.native_object import NativeFile
from tests.hosts.support import (
    compile_graph,
    execute,
    link,
    need_tools,
    running_sum,
    small_network,
)
from tests.support.cli import run_rowcast
from tests.support.onnx_models import node, oracle, save_model

ARM = "aarch64-linux-gnu"


def assert_answers(command, path, inputs):
    outcome = execute(command, inputs["x"])
    assert outcome.returncode == 0, outcome.stderr
    want = oracle(path, inputs)["y"].ravel()
    np.testing.assert_allclose(np.frombuffer(outcome.stdout, np.float32), want, atol=1e-5)


def test_a_c_program_runs_the_object_within_its_workspace(tmp_path):
    path, inputs = small_network(tmp_path)
    outputs = ["-o", tmp_path / "model.o", "--header", tmp_path / "model.h"]
    assert run_rowcast("compile", path, "--target", "cpu", *outputs)[0] == 0
    assert "#define MODEL_IN_X_SHAPE {1, 3, 11, 13}" in (tmp_path / "model.h").read_text()
    needed = NativeFile((tmp_path / "model.o").read_bytes()).undefined_symbols()
    assert set(needed) <= {"memcpy", "memset"}
    assert_answers([link(tmp_path)], path, inputs)


def test_state_and_failed_checks_in_c(tmp_path):
    main = link(tmp_path, compile_graph(running_sum(), target="cpu"))
    outcome = execute([main], np.ones(5), np.ones(5), -np.ones(5))
    assert np.frombuffer(outcome.stdout, np.float32).tolist() == [1, 2, 3, 4, 5, 2, 3, 4, 5, 6]
    assert (outcome.returncode, outcome.stderr) == (3, b"x is \"negative\"; in layer 'guard'")


def test_any_name_stays_text_in_the_header(tmp_path):
    need_tools("gcc")
    names = ["a/b:0", "a_b_0", "A B 0", '*/ "x" \\\n#error ??/', "输入", "int"]
    with b.Graph() as graph:
        for name in names:
            graph.output(f"{name}'", -graph.input(name, (), np.float32))
    (tmp_path / "model.h").write_text(compile_graph(graph, target="cpu").header())
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "model.h"\n'
        "int main(void) { return puts(MODEL_IN_X_ERROR_NAME MODEL_IN_4_NAME) < 0; }\n"
    )
    strict = ["-std=c99", "-pedantic", "-Wall", "-Werror"]
    subprocess.run(["gcc", *strict, "main.c", "-o", "main"], cwd=tmp_path, check=True, timeout=120)
    assert execute([tmp_path / "main"]).stdout.decode() == f"{names[3]}{names[4]}\n"


@pytest.mark.parametrize("target", ["cpu", "dsp2048"])
def test_every_type_of_port_has_a_type_in_c(tmp_path, target):
    need_tools("gcc")
    with b.Graph() as graph:
        for code in "?bBhHiIqQefd":
            graph.output(f"{code}'", graph.input(code, (2,), np.dtype(code).name)[::-1])
    (tmp_path / "model.h").write_text(compile_graph(graph, target=target).header())
    subprocess.run(["gcc", "-fsyntax-only", "-xc", "model.h"], cwd=tmp_path, check=True, timeout=60)


def test_neon(tmp_path):
    need_tools("qemu-aarch64")
    path, inputs = small_network(tmp_path)
    program = rowcast.compile(path, target="cpu", triple=ARM)
    main = link(tmp_path, program, f"{ARM}-gcc", ["-static"])
    assert_answers(["qemu-aarch64", "-cpu", "cortex-a53", main], path, inputs)


@pytest.mark.parametrize(("features", "bits"), [(None, 128), (None, 512), ("+zvl256b", 256)])
def test_risc_v(tmp_path, features, bits):
    need_tools("qemu-riscv64")
    path, inputs = small_network(tmp_path)
    options = {"triple": "riscv64-linux-gnu", "features": features, "dump_ir": tmp_path / "ir"}
    program = rowcast.compile(path, target="cpu", **options)
    assert "vfmacc.vf" in next(tmp_path.glob("ir/*.s")).read_text()
    main = link(tmp_path, program, "riscv64-linux-gnu-gcc", ["-static"])
    cpu = f"rv64,v=true,vlen={bits},elen=64,vext_spec=v1.0"
    assert_answers(["qemu-riscv64", "-cpu", cpu, main], path, inputs)


def byte_products():
    """Each pairing of signs, in a graph of floats; with its input and its output."""
    rng = np.random.default_rng(0)
    x, w = rng.integers(0, 256, (6, 36)), rng.integers(0, 256, (36, 24))
    pairs = [(np.int8, np.int8), (np.uint8, np.int8), (np.uint8, np.uint8)]
    with b.Graph() as graph:
        given = graph.input("x", x.shape).astype(np.int32)
        totals = [b.matmul(given.astype(left), w.astype(right), np.int32) for left, right in pairs]
        graph.output("y", b.concatenate(totals, 0).astype(np.float32))
    wanted = [x.astype(left).astype(int) @ w.astype(right) for left, right in pairs]
    return graph, x.astype(np.float32), np.concatenate(wanted).ravel().tolist()


def test_sdot(tmp_path):
    need_tools("qemu-aarch64")
    graph, x, wanted = byte_products()
    program = compile_graph(graph, target="cpu", triple=ARM, cpu="cortex-a76", dump_ir="ir")
    assembly = next(Path("ir").glob("*.s")).read_text()
    assert "sdot" in assembly and "udot" in assembly
    main = link(tmp_path, program, f"{ARM}-gcc", ["-static"])
    outcome = execute(["qemu-aarch64", "-cpu", "max", main], x)
    assert np.frombuffer(outcome.stdout, np.float32).tolist() == wanted


def test_vnni_with_the_instruction_written_out(tmp_path):
    """QEMU lacks VNNI, so the dump is given a function that does what Intel's manual says."""
    graph, x, wanted = byte_products()
    compile_graph(graph, target="cpu", cpu="x86-64-v3", features="+avxvnni", dump_ir="ir")
    assert "vpdpbusd" in next(Path("ir").glob("*.s")).read_text()
    lines = [
        "define <8 x i32> @dot(<8 x i32> %t0, <32 x i8> %a, <32 x i8> %b) {",
        "%u = zext <32 x i8> %a to <32 x i32>",
        "%s = sext <32 x i8> %b to <32 x i32>",
        "%p = mul <32 x i32> %u, %s",
    ]
    for at in range(4):
        lanes = ", ".join(f"i32 {lane}" for lane in range(at, 32, 4))
        lines.append(f"%p{at} = shufflevector <32 x i32> %p, <32 x i32> %p, <8 x i32> <{lanes}>")
        lines.append(f"%t{at + 1} = add <8 x i32> %t{at}, %p{at}")
    function = "\n".join([*lines, "ret <8 x i32> %t4", "}"]).replace(
        ") {", ') "target-cpu"="x86-64-v3" {'
    )
    (dump,) = Path("ir").glob("*.ll")
    text = re.sub(r"declare .*vpdpbusd\.256.*", function, dump.read_text())
    dump.write_text(text.replace("llvm.x86.avx512.vpdpbusd.256", "dot").replace("+avxvnni", ""))
    assert rowcast.compile(dump).run({"x": x}).outputs["y"].ravel().tolist() == wanted


@pytest.mark.parametrize("bits", [256, 2048])
def test_sve(tmp_path, bits):
    need_tools("qemu-aarch64")
    path, inputs = small_network(tmp_path)
    options = {"triple": ARM, "features": f"+sve,sve-bits={bits}", "dump_ir": tmp_path / "ir"}
    program = rowcast.compile(path, target="cpu", **options)
    assert "ld1rw" in next(tmp_path.glob("ir/*.s")).read_text()
    main = link(tmp_path, program, f"{ARM}-gcc", ["-static"])

    def qemu(vector_bits):
        return ["qemu-aarch64", "-cpu", f"max,sve-default-vector-length={vector_bits // 8}", main]

    assert_answers(qemu(bits), path, inputs)
    refused = execute(qemu(512), inputs["x"])
    assert (refused.returncode, f"exactly {bits} bits" in refused.stderr.decode()) == (3, True)


def test_two_models_fit_one_program(tmp_path):
    need_tools("gcc")
    for name, factor in (("twice", 2.0), ("thrice", 3.0)):
        with b.Graph() as graph:
            graph.output("y", graph.input("x", (), np.float32) * factor)
        program = compile_graph(graph, target="cpu", symbol_prefix=name)
        program.save(tmp_path / f"{name}.o")
        (tmp_path / f"{name}.h").write_text(program.header())
    (tmp_path / "main.c").write_text(
        '#include "twice.h"\n#include "thrice.h"\n'
        "int main(void) { float x = 7, y, z; twice_run(&x, &y, 0); thrice_run(&y, &z, 0); "
        "return z; }\n"
    )
    command = ["gcc", "main.c", "twice.o", "thrice.o", "-o", "main"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=120)
    assert execute([tmp_path / "main"]).returncode == 42


def test_a_loop_right_after_the_check_of_the_vector_length(tmp_path):
    need_tools("qemu-aarch64")
    with b.Graph() as graph:
        x = graph.input("x", (3,), np.float32)
        graph.output("y", b.for_loop(5, lambda _, carried: [carried[0] * x], [x])[0])
    program = compile_graph(graph, target="cpu", triple=ARM, features="+sve,sve-bits=512")
    main = link(tmp_path, program, f"{ARM}-gcc", ["-static"])
    outcome = execute(["qemu-aarch64", "-cpu", "max,sve-default-vector-length=64", main], [1, 2, 3])
    assert np.frombuffer(outcome.stdout, np.float32).tolist() == [1, 64, 729]


def awkward_floats():
    """Every fp16 value, the ties between them and their neighbours, and ties between integers."""
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)
    finite = np.sort(halves[np.isfinite(halves)])
    others = [65519.99, 65520, 1e-45, 1e-39, 1e38, 0.49999997, 2**23 - 0.5, 2**23 + 1, 2**31]
    ties = np.float32([*(finite[1:] + finite[:-1]) / 2, *others, *np.negative(others)])
    return np.concatenate([halves, ties, *(np.nextafter(ties, end) for end in (-np.inf, np.inf))])


@pytest.mark.parametrize(
    ("triple", "compiler", "emulator"),
    [("x86_64-linux-musl", "musl-gcc", []), (ARM, f"{ARM}-gcc", ["qemu-aarch64"])],
)
def test_rounding_and_fp16_on_a_baseline_processor(tmp_path, triple, compiler, emulator):
    need_tools(*emulator)
    x = awkward_floats()
    nodes = [
        node("Cast", "x", "narrow", to=TensorProto.FLOAT16),
        node("Cast", "narrow", "wide", to=TensorProto.FLOAT),
        *(node(op, "x", op) for op in ("Round", "Floor", "Ceil")),
        node("Concat", "wide Round Floor Ceil", "y", axis=0),
    ]
    program = rowcast.compile(save_model(tmp_path, nodes, {"x": x}), target="cpu", triple=triple)
    needed = NativeFile(program.to_bytes()).undefined_symbols()
    assert set(needed) <= {"memcpy", "memset", "floorf", "ceilf"}
    outcome = execute([*emulator, link(tmp_path, program, compiler, ["-static"])], x)
    with np.errstate(all="ignore"):
        want = np.concatenate([x.astype(np.float16), np.rint(x), np.floor(x), np.ceil(x)])
    got, numbers = np.frombuffer(outcome.stdout, np.float32), ~np.isnan(want)
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(want[numbers]))


def test_a_listing_does_not_link_without_its_weights(tmp_path):
    need_tools("gcc")
    flags = ["--target", "cpu", "--emit", "asm", "-o", tmp_path / "model.s"]
    assert run_rowcast("compile", small_network(tmp_path)[0], *flags).status == 0
    command = ["gcc", "-shared", "model.s"]
    linked = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert linked.returncode
    assert "weights" in linked.stderr
