"""Whatever the text, the back end compiles it or raises a RowcastError that says why not."""

import contextlib
import os
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from rowcast.dsp_sim.simulator import Simulator
from rowcast.intrinsics.assembler import assemble
from rowcast.intrinsics.linker import link
from rowcast.support.errors import (
    FormatError,
    LimitError,
    RowcastError,
    TrapError,
    UnsupportedError,
)
from rowcast.targets.dsp.backend import compile_llvm
from tests.backend.support import DSP, module, run

OVERLAP = Path(__file__).with_name("overlap.ll").read_text()
ASSORTED = module(r"""
%pair = type { i8, <{ i16, i32 }>, [2 x half] }
@text = private constant [4 x i8] c"a\22\5C\00"
@"odd, name" = global %pair { i8 -1, <{ i16, i32 }> <{ i16 2, i32 3 }>,
                              [2 x half] [half 1.0, half -2.0] }
@table = global [2 x ptr] [ptr @text, ptr getelementptr (i8, ptr @text, i32 1)]
@out = global [64 x i32] zeroinitializer, section ".sram.bss", align 256

define internal i32 @pick(i32 %key, ptr byval(%pair) %pair) noinline !dbg !3 {
"first, block":
  switch i32 %key, label %other [ i32 1, label %one
                                  i32 5, label %other ], !dbg !4
one:
  %field = getelementptr %pair, ptr %pair, i32 0, i32 1, i32 1
  %value = load i32, ptr %field, align 1
  br label %other
other:
  %result = phi i32 [ %value, %one ], [ 9, %"first, block" ], [ 9, %"first, block" ]
  ret i32 %result
}

define void @main() {
  %second = load ptr, ptr getelementptr (ptr, ptr @table, i32 1)
  %quote = load volatile i8, ptr %second
  %wide = zext i8 %quote to i32
  %picked = call i32 @pick(i32 1, ptr byval(%pair) @"odd, name")
  %sum = add nsw i32 %picked, %wide
  %splat = call $V @llvm.dsp.vsplat.32(i32 %sum)
  %large = icmp sgt i32 %sum, 10
  %chosen = select i1 %large, $V %splat, $V zeroinitializer
  %total = add $V %chosen, splat (i32 100)
  call void @llvm.memset.p0.i32(ptr @out, i8 0, i32 256, i1 false)
  call void @llvm.dsp.vstore.32($V %total, ptr @out)
  ret void
}

!llvm.module.flags = !{!0}
!llvm.dbg.cu = !{!1}
!0 = !{i32 2, !"Debug Info Version", i32 3}
!1 = distinct !DICompileUnit(language: DW_LANG_C, file: !2, emissionKind: LineTablesOnly)
!2 = !DIFile(filename: "layers", directory: "")
!3 = distinct !DISubprogram(name: "pick", file: !2, spFlags: DISPFlagDefinition, unit: !1)
!4 = !DILocation(line: 7, scope: !3)
""")
CONSTRUCTOR = """
@llvm.global_ctors = appending global [1 x { i32, ptr, ptr }]
                     [{ i32, ptr, ptr } { i32 65535, ptr @first, ptr null }]
declare void @first()
"""
WORDS = re.split(
    "[|\n]",
    """i1|i7|i24|i33|i64|i128|half|double|ptr|void|undef|poison|null|true|0|-1|2147483648|1.0
volatile|noalias|external|internal|zeroinitializer|unreachable|frem|sdiv|bitcast|ptrtoint|{}|@main
@pick|%0|<4 x i32>|<256 x i1>|<64 x float>|[0 x i8]|{ i32, i32 }|ptr addrspace(1)""",
)


def test_assorted_syntax():
    result = run(ASSORTED)
    assert result.read("out", np.int32, 64).tolist() == [3 + ord('"') + 100] * 64
    assert ".layer 7" in result.listing


def test_line_endings_and_a_byte_order_mark():
    assert run("\ufeff" + ASSORTED.replace("\n", "\r\n")).listing == run(ASSORTED).listing


def test_strings_and_names_may_hold_any_character():
    text = f"""
    @table = global [300 x i8] c"{"<" * 300}"
    @"a, !b" = global i8 0
    define void @main() {{
      %last = load volatile i8, ptr getelementptr (i8, ptr @table, i32 299)
      store i8 %last, ptr @"a, !b"
      ret void
    }}"""
    assert run(module(text)).read("a, !b", np.uint8, 1) == ord("<")


RECURSIVE = module("""
@depth = global i32 0
@table = global [65536 x i32] zeroinitializer
define i32 @count(i32 %n) noinline {
  %done = icmp eq i32 %n, 0
  br i1 %done, label %bottom, label %deeper
bottom:
  ret i32 0
deeper:
  %less = sub i32 %n, 1
  %below = call i32 @count(i32 %less)
  %sum = add i32 %below, %n
  ret i32 %sum
}
define void @main() {
  %n = load i32, ptr @depth
  %sum = call i32 @count(i32 %n)
  store i32 %sum, ptr @depth
  ret void
}""")


def test_recursion_has_the_sram_that_the_data_leave_and_no_more():
    """A frame is one vector, and the data take a word more than half of 2,048 vectors."""
    result = run(RECURSIVE, inputs={"depth": np.int32(1021)})
    assert result.read("depth", np.int32, 1) == 1021 * 1022 // 2
    with pytest.raises(TrapError, match=r"stack overflow.* \(count\+0\)"):
        run(RECURSIVE, inputs={"depth": np.int32(1022)})


def test_only_the_low_bits_of_a_narrow_result_count():
    text = """
    @is_minus_one = global i8 0
    declare signext i8 @handwritten()
    define void @main() {
      %result = call signext i8 @handwritten()
      %same = icmp eq i8 %result, -1
      store i1 %same, ptr @is_minus_one
      ret void
    }"""
    callee = assemble(".global handwritten\nhandwritten: { mov r1, -1; ret }", DSP)
    simulator = Simulator(link([compile_llvm(module(text), DSP), callee], DSP))
    simulator.run()
    assert simulator.read("is_minus_one", np.uint8, 1) == 1


def test_much_metadata_that_is_not_deep_is_taken():
    nodes = "".join(f"!{n} = distinct !{{!{n}, !{n // 2}}}\n" for n in range(6000))
    assert run(module("define void @main() { ret void }\n" + nodes)).cycles == 4


def nested_types(depth):
    types = "".join(f"%t{n + 1} = type {{ %t{n} }}\n" for n in range(depth))
    return f"%t0 = type {{ i8 }}\n{types}@g = global %t{depth} zeroinitializer"


def test_stages_reach_the_dump():
    stages = {}
    compile_llvm(OVERLAP, DSP, dump=stages.__setitem__)
    assert list(stages) == [
        "llvm-opt.ll",
        "select.mir",
        "count-loops.mir",
        "pipeline.mir",
        "schedule.s",
    ]
    assert "repeat 4 times" in stages["count-loops.mir"]


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("define void @f( {", FormatError, "x.ll: invalid LLVM IR: line 1"),
        ("BC\xc0\xde\0", FormatError, "llvm-dis"),
        ("@g = global " + "[1 x " * 100_000, FormatError, "nest more than"),
        ("@g = global " + "[1 x ; ]\n" * 100_000, FormatError, "nest more than"),
        (nested_types(2000), LimitError, "types nest too deeply"),
        (nested_types(100_000), LimitError, "nest more than 5,000"),
        ("".join(f"!{n} = !{{!{n + 1}}}\n" for n in range(100_000)), LimitError, "nest more than"),
        (CONSTRUCTOR, UnsupportedError, "nothing runs constructors"),
        ('module asm "nop"', UnsupportedError, "inline assembly"),
        ("@g = global <512 x i4> splat (i4 1)", UnsupportedError, "cannot be put in memory"),
        (ASSORTED.replace("[ %value, %one ]", "[ %result, %other ]"), FormatError, "PHI node"),
        ("@g = global [1099511627776 x i8] zeroinitializer", LimitError, "@g takes"),
        ('@g = global i8 0, section ".text"', UnsupportedError, "use one of .sram.data"),
        (OVERLAP.replace("64 x", "32 x"), UnsupportedError, "not a vector or a mask of dsp2048"),
        (OVERLAP.replace("vfmul.40", "vexp.40"), UnsupportedError, "vexp.40: .* no such intrinsic"),
        (OVERLAP.replace("vfmul.40", "vfmac.40"), UnsupportedError, "expected: declare <64 x i32>"),
    ],
    ids=range(16),
)
def test_refusals(text, error, message):
    with pytest.raises(error, match=message):
        compile_llvm(text, DSP, name="x.ll")


def test_an_abort_of_llvm_becomes_an_error():
    text = ASSORTED.replace("DISPFlagDefinition", "2147483648")
    with pytest.raises(FormatError, match=r"x\.ll: .* LLVM aborts on it: .*too large"):
        compile_llvm(text, DSP, name="x.ll", foreign=True)
    assert compile_llvm(ASSORTED, DSP, foreign=True) == compile_llvm(ASSORTED, DSP)


def mutated(seed):
    rng = random.Random(seed)
    text = re.sub(r";.*", "", rng.choice([ASSORTED, OVERLAP]))
    tokens = re.findall(r"<\d+ x \w+>|[-%@!\w.]+|\s+|.", text)
    places = [place for place, token in enumerate(tokens) if not token.isspace()]
    for _ in range(rng.choice([1, 1, 2])):
        place, word = rng.choice(places), rng.choice([*WORDS, *rng.sample(tokens, 20), ""])
        if rng.random() < 0.4:
            tokens = [word if token == tokens[place] else token for token in tokens]
        else:
            tokens[place] = word
    return "".join(tokens)


def fuzz(seeds):
    compiled = 0
    for seed in seeds:
        text = mutated(seed)
        with contextlib.suppress(RowcastError):
            # A process for each would take hours. Flags as numbers are what LLVM aborts on.
            compile_llvm(text, DSP, check=True, foreign=bool(re.search(r"Flags: \d", text)))
            compiled += 1
    assert compiled > len(seeds) / 100


def test_damaged_modules():
    fuzz(range(1500))


@pytest.mark.sweep
def test_many_damaged_modules():
    fuzz(range(1500, 60_000))


def test_output_does_not_depend_on_the_hash_seed(root):
    script = """
from tests.backend.random_programs import Program
from tests.backend.support import *
for seed in range(8):
    print(format_unit(compile_llvm(module(Program(seed, 64).text()), DSP)))
"""
    listings = {
        subprocess.check_output(
            [sys.executable, "-c", script], cwd=root, env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(listings) == 1


def test_inlining_that_doubles_at_every_level_is_refused():
    levels = ["define internal void @f0(ptr %p) alwaysinline {\n store i32 1, ptr %p\n ret void\n}"]
    for level in range(1, 40):
        calls = f" call void @f{level - 1}(ptr %p)\n" * 2
        levels.append(f"define void @f{level}(ptr %p) alwaysinline {{\n{calls} ret void\n}}")
    with pytest.raises(LimitError, match="inlining makes"):
        compile_llvm("\n".join(levels), DSP)
