"""Machine files, the linker and the object format."""

import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rowcast
from rowcast import FormatError, LimitError
from rowcast.dsp_sim.simulator import Simulator
from rowcast.intrinsics import object_file
from rowcast.intrinsics.assembler import assemble
from rowcast.intrinsics.assembly import Bundle, Datum, Label, Unit
from rowcast.intrinsics.disassembler import lift
from rowcast.intrinsics.linker import SramOverflow, link, link_part
from rowcast.intrinsics.machine import SRAM_BASE, load_machine
from rowcast.intrinsics.object_file import read_object, write_object
from rowcast.intrinsics.objects import HostObject
from rowcast.intrinsics.signature import Port, Signature
from rowcast.intrinsics.table import NUMBERS
from tests.machine.support import DSP, build, scalar
from tests.support.filecheck import filecheck, llvm_tool

FIXTURES = Path(__file__).parent / "fixtures"
EXAMPLE = (FIXTURES / "accumulate.s").read_text()


def test_the_built_in_machines():
    half = load_machine("dsp1024")
    assert (DSP.lanes, DSP.sram_bytes, half.lanes, half.sram_bytes) == (64, 2**19, 32, 2**18)
    assert [DSP.peak_macs(size) for size in (4, 2, 1)] == [64, 128, 256]


def test_a_machine_file_of_version_1_takes_the_rest_from_the_default():
    machine = load_machine(FIXTURES / "narrow-v1.toml")
    assert (machine.name, machine.lanes, machine.dma.queue) == ("narrow", 16, 4)
    assert machine.latencies == replace(DSP.latencies, load=6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("vector_bits = 768", "512, 1024, 2048 or 4096"),
        ("vector_bits = 8192", "from 512 to 4096, not 8192"),
        ("sram_bytes = 5000", "multiple of"),
        ("vector_width = 512", "vector_width is not a setting"),
        ("[latencies]\nload = 0", "latencies.load must be an integer"),
        ("[slots]\nalu = true", "slots.alu must be an integer"),
        ("slots = 3", "must be a table"),
        ("serial = 1", "true or false"),
        ("version = 2", "format version 2"),
        ("vector_bits 512", "not a machine file"),
        ("# nothing\n", "sets nothing"),
    ],
)
def test_a_bad_machine_file_is_refused(tmp_path, text, message):
    (tmp_path / "my.toml").write_text(text)
    with pytest.raises(FormatError, match=f"my.toml: .*{message}"):
        load_machine(tmp_path / "my.toml")


def test_an_unknown_machine_lists_the_known():
    with pytest.raises(FormatError, match="dsp1024, dsp2048, ideal"):
        load_machine("dsp9")


def test_a_relocatable_object_links_with_another_unit():
    caller = """
        main: { mov r24, lr; call fetch }
        { load.32 r2, [r0 + value]; mov lr, r24 }
        ret
        .section .sram.data
        value: .word 1"""
    callee = """
        .global fetch
        fetch: { load.32 r1, [r0 + value]; ret }
        .section .sram.data
        value: .word 2"""
    part = read_object(write_object(link_part([assemble(caller, DSP)], DSP)))
    assert "fetch" not in part.symbols
    simulator = Simulator(link([assemble(callee, DSP), lift(part)], DSP))
    simulator.run()
    assert (scalar(simulator, 1), scalar(simulator, 2)) == (2, 1)


def test_a_local_name_is_not_seen_by_other_units():
    with pytest.raises(FormatError, match="undefined symbols: helper"):
        link([assemble("main: call helper", DSP), assemble("helper: ret", DSP)], DSP)


def test_two_units_cannot_export_one_name():
    with pytest.raises(FormatError, match="both a and b define 'main'"):
        link([assemble(".global main\nmain: ret", DSP, name) for name in "ab"], DSP)


def test_data_are_placed_in_order_at_their_alignment():
    data = [
        Datum("c", ".sram.bss", 1, 256),
        Datum("a", ".sram.data", 3),
        Datum("b", ".sram.data", 1),
    ]
    symbols = link_part([Unit(data=data)], DSP).symbols
    assert [symbols[name].value - SRAM_BASE for name in "abc"] == [0, 4, 256]


def test_what_does_not_fit_is_refused():
    full = Unit(data=[Datum("a", ".sram.bss", DSP.sram_bytes - 256)], stack_bytes=256)
    link_part([full], DSP)
    with pytest.raises(SramOverflow) as overflow:
        link_part([replace(full, stack_bytes=512)], DSP)
    assert overflow.value.stack_bytes == 512
    with pytest.raises(LimitError, match="DRAM"):
        link_part([Unit(data=[Datum("a", ".dram.data", 1 << 40)])], DSP)
    with pytest.raises(LimitError, match="131,072"):
        link_part([Unit([Label("main"), *[Bundle()] * 131_073])], DSP)


@pytest.mark.parametrize("name", ["a" * 4096, '"a\\u0000b"'], ids=["long", "zero"])
def test_a_name_that_could_not_be_read_back_is_refused(name):
    with pytest.raises(LimitError, match="cannot hold the name"):
        write_object(build(f"main: {name}: ret"))


def test_a_port_must_fit_its_symbol():
    with pytest.raises(FormatError, match="'x' has 64 bytes"):
        build(EXAMPLE.replace("x, float32, 1, 8", "x, float32, 2, 8"))


def test_an_object_keeps_its_signature_and_machine():
    machine = load_machine(FIXTURES / "narrow-v1.toml")
    unit = assemble(EXAMPLE, machine)
    signature = replace(unit.signature, metadata={"map": [1, "é"]}, layers=("", "a\nb\0"))
    program = link([unit], machine, signature)
    again = read_object(write_object(program))
    assert (again.machine, again.signature, again.symbols) == (machine, signature, program.symbols)
    assert write_object(again) == write_object(program)


def test_a_host_object_keeps_its_sections():
    signature = Signature(inputs=(Port("ids", (2,), "int64", "int32"),))
    program = HostObject("cpu", signature, {"code": b"\x01\x02", "weights": b""})
    assert read_object(write_object(program)) == program


def test_llvm_readelf_reads_an_object(tmp_path):
    (tmp_path / "a.o").write_bytes(write_object(build(EXAMPLE)))
    command = [llvm_tool("llvm-readelf"), "--all", tmp_path / "a.o"]
    listing = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not listing.stderr
    checks = """
        CHECK: Class: ELF32
        CHECK: .sram.data PROGBITS 10000000
        CHECK: .dram.bss NOBITS 40000000
        CHECK: Relocation section '.rela.text'
        CHECK: buffer + 0
        CHECK: 10000000 32 OBJECT LOCAL DEFAULT 2 total
        CHECK: FUNC GLOBAL DEFAULT 1 main"""
    filecheck(listing.stdout, checks)


def test_an_object_of_version_1_still_runs():
    result = rowcast.load(FIXTURES / "accumulate-v1.o").run({"x": np.ones((1, 8), np.float32)})
    assert result.outputs["y"].tolist() == [[0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4]]
    # Two transfers of 101 cycles, queued in cycles 2 and 118.
    assert result.cycles == 219


def test_instructions_keep_the_numbers_of_version_1():
    released = dict(line.split() for line in (FIXTURES / "numbers-v1.txt").read_text().splitlines())
    assert released.items() <= {opcode.name: hex(n) for opcode, n in NUMBERS.items()}.items()


def test_an_object_of_a_later_version_says_so(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(object_file, "FORMAT_VERSION", 2)
        content = write_object(build(EXAMPLE))
    with pytest.raises(FormatError, match="format version 2"):
        read_object(content)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: b"", "empty"),
        (lambda content: content[:-1], "cut short"),
        (lambda content: content[:20], "cut short"),
        (lambda content: b"\x08\x07onnx", "rowcast compile"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (lambda content: content[:4] + b"\x02" + content[5:], "another processor"),
        (lambda content: content.replace(b"\0\0\xe0\x40", b"\0\0\xe0\x41"), "checksum"),
    ],
)
def test_a_bad_object_is_named(tmp_path, spoil, message):
    (tmp_path / "a.o").write_bytes(spoil(write_object(build(EXAMPLE))))
    with pytest.raises(FormatError, match=f"a.o: .*{message}"):
        rowcast.load(tmp_path / "a.o")
