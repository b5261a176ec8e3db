from pathlib import Path

import pytest

from rowcast import FormatError
from rowcast.intrinsics.assembler import assemble, assemble_file
from rowcast.intrinsics.assembly import Bundle
from rowcast.intrinsics.disassembler import disassemble
from rowcast.intrinsics.object_file import write_object
from rowcast.intrinsics.printer import format_bundle
from rowcast.intrinsics.reference_page import render
from tests.machine.support import DSP, build

EXAMPLE = Path(__file__).parent / "fixtures/accumulate.s"


def listed(unit):
    return [format_bundle(item) for item in unit.text if isinstance(item, Bundle)]


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ("1 + 2 * 3 - (4 << 1)", "-1"),
        ("-7 / 2 * 10 + -7 % 2", "-31"),
        ("0x1e + 0b11 + 1_000", "1033"),
        ("3 > 2 && !(1 == 2) || 0", "1"),
        ("~0 & 0xff ^ 1 | 256", "510"),
        ("min(LANES, 100) + max(VECTOR_BYTES, 3)", "320"),
        ("defined(LANES) + 2 * defined(nothing)", "1"),
        ("-1.5", "0xbfc00000"),
        ("1e-0", "0x3f800000"),
        ("f16(1) << 16 | f16(2)", "0x3c004000"),
        ("4 + table - 12", "table - 8"),
        ('"r1" + 1', '"r1" + 1'),
        ('"a b; {c} # d"', '"a b; {c} # d"'),
        ("r(2 * 15)", "sp"),
    ],
)
def test_expressions(written, printed):
    assert listed(assemble(f"mov r1, {written}", DSP)) == [f"mov r1, {printed}"]


@pytest.mark.parametrize(
    "address", ["[r1]", "[r1 - 4]", "[r0 + x + 8]", "[sp + 4] += -8", "[r1] += r2"]
)
def test_addresses_print_as_they_are_written(address):
    assert listed(assemble(f"load.32 r3, {address}", DSP)) == [f"load.32 r3, {address}"]


def test_macros_repeats_and_conditions_work_inside_a_bundle():
    source = r"""
        .set pointer, r7
        .macro step index, last = 0
            vfmac.40 v(8 + \index), v(8 + \index), v0, v1   // a comment
            .if \last
                endloop0
            .elif \index == 0
                vload.32 v0, [pointer] += VECTOR_BYTES
            .else
                vloadr.32 v1, [pointer + 4 * \index]
            .endif
        .endm
        .rept 3, i
            { step i, last = i == 2 }
        .endr
        .irp type, s8, u16
            vwiden.\type v1, v2
        .endr
    """
    assert listed(assemble(source, DSP)) == [
        "{ vfmac.40 v8, v8, v0, v1; vload.32 v0, [r7] += 256 }",
        "{ vfmac.40 v9, v9, v0, v1; vloadr.32 v1, [r7 + 4] }",
        "{ vfmac.40 v10, v10, v0, v1; endloop0 }",
        "vwiden.s8 v1, v2",
        "vwiden.u16 v1, v2",
    ]


def test_labels_can_be_unique_or_computed():
    source = r"""
        .macro spin name
            \name\()_\@: jump \name\()_\@
        .endm
        main: spin a; spin a
        .rept 2, i
            row\(i + 1): nop
        .endr
    """
    assert set(build(source).symbols) == {"main", "a_1", "a_2", "row1", "row2"}


def test_includes_are_relative_and_read_once(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/a.inc").write_text('.include "b.inc"\n.macro go\nmov r1, K + N\n.endm')
    (tmp_path / "parts/b.inc").write_text('.include "a.inc"\n.set K, 4')
    main = tmp_path / "main file.s"
    main.write_bytes(b'\xef\xbb\xbf.include "parts/a.inc"\r\n.include "parts/a.inc"\r\ngo\r\n')
    assert listed(assemble_file(main, DSP, {"N": 1})) == ["mov r1, 5"]


def test_data_directives():
    source = """
        .section .dram.data
        d: .byte 1, -1
           .align 4
           .half 0x1234
           .float16 1
           .float -inf
           .ascii "a,\\n"
           .zero 3
    """
    (datum,) = assemble(source, DSP).data
    assert bytes(datum.content).hex() == "01ff0000" + "3412003c" + "000080ff" + "612c0a"
    assert datum.size == 18


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("nop\nvfmac.4 v0, v0, v0, v0", "test.s:2: .*did you mean vfmac.40"),
        ("add r1, r2", "takes 3 operands, not 2"),
        ("add r1, v2, 1", "operand 2 must be a scalar register or an immediate"),
        ("vload.32 v1, r2", "operand 2 must be an address"),
        ("vmov v32, v0", "no register v32"),
        ("mov r1, 1 << 32", "does not fit in 32 bits"),
        ("mov r1, 1 / 0", "cannot work out"),
        ("mov r1, 2 * size", "'size' is not a constant"),
        ("load.32 r1, [r2 + r3]", r"after `\+=`"),
        ("{ mov r1, 0\nmov r2, 0\nmov r3, 0 }", "test.s:1: .*more scalar slots"),
        ("{ ret; jump 0 }", "more branches"),
        ("load.32 r1, [r1] += 4", "writes r1 twice"),
        ("a: { loop0 a, 2; endloop0 }", "sets up a hardware loop"),
        ("a: { call a; endloop1 }", "call cannot end"),
        ("endloop0", "inside the braces"),
        ("{ nop", "has no '}'"),
        ("a:\na:", "test.s:2: 'a' is defined twice"),
        (".if 1\nnop", ".if has no .endif"),
        (".rept 2\n.endif", "expected .endr"),
        (".macro m a\n.endm\nm", "needs a value for a"),
        (".macro m\nbad\n.endm\nm", r"test.s:2: .* \(in m at test.s:4\)"),
        ('.assert LANES == 1, "too wide"', "too wide"),
        ('.include "absent.inc"', "absent.inc: cannot read"),
        (".section .sram.bss\nx: .word 1", "only .zero"),
        (".section .sram.data\nnop", "put .text"),
        (".word 1", "needs a label"),
        ('.input "x", x, float128', "unknown type"),
        ('mov r1, "open', "no closing quote"),
        ("main: call missing", "undefined symbols: missing"),
        ("start: ret", "no label 'main'"),
        (".macro m\nm\n.endm\nm", "nested more than"),
        (".rept 1 << 40\n.endr", "expansion passes the limit"),
        (".macro m a\nm \\a\\a\\a\\a\n.endm\nm x", "expansion passes the limit"),
        ("mov r1, " + "(" * 1000, "nested more than"),
    ],
)
def test_a_fault_is_named_with_its_line(source, message):
    with pytest.raises(FormatError, match=message):
        build(source)


def test_a_listing_assembles_to_the_same_object():
    program = build(EXAMPLE.read_text())
    assert write_object(build(disassemble(program))) == write_object(program)


def test_a_listing_without_its_large_data_is_refused():
    with pytest.raises(FormatError, match="leaves out"):
        build(disassemble(build(EXAMPLE.read_text()), data_limit=8))


def test_the_instruction_page_is_current(assert_current):
    assert_current("docs/reference/instructions.md", render())


def test_the_example_in_the_manual_assembles(root):
    example = (root / "docs/assembly.md").read_text().split("```asm\n")[1].split("```")[0]
    assert build(example).signature.outputs[0].shape == (1024,)
