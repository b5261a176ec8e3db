"""The checkers notice code that has been damaged on purpose."""

import pytest

from rowcast.intrinsics.table import OPCODES
from rowcast.targets.dsp.backend import driver
from rowcast.targets.dsp.backend.check.allocation import CheckError
from rowcast.targets.dsp.backend.emit.allocate import allocate
from tests.backend import kernels
from tests.backend.kernels import VECTOR, Kernel
from tests.backend.support import DSP


def named(code, name):
    return [placed for placed in code if placed.op.opcode.name == name]


def read_another_register(code):
    named(code, "vfmac.40")[-1].reads[0] ^= 1


def write_another_register(code):
    named(code, "vloadr.32")[0].writes[0] ^= 1


def use_a_result_before_it_is_made(code):
    named(code, "vfmac.40")[-1].cycle = 0


def lose_an_instruction(code):
    code.remove(named(code, "vfmac.40")[0])


def swap_for_a_slower_instruction(code):
    named(code, "vfmac.40")[0].op.opcode = OPCODES["vsum.40"]


def compile_damaged(monkeypatch, text, damage):
    def damaged(function, slots, price):
        allocation = allocate(function, slots, price)
        kernel = next((block for block in function.blocks if block.kernel), function.blocks[0])
        damage(allocation.code[kernel])
        return allocation

    driver.compile_llvm(text, DSP, check=True)
    monkeypatch.setattr(driver, "allocate", damaged)
    driver.compile_llvm(text, DSP, check=True)


@pytest.mark.parametrize(
    "damage",
    [
        read_another_register,
        write_another_register,
        use_a_result_before_it_is_made,
        lose_an_instruction,
    ],
)
def test_a_damaged_allocation(monkeypatch, damage):
    with pytest.raises(CheckError):
        compile_damaged(monkeypatch, kernels.product(1, 6, 4, 64), damage)


def test_a_loop_that_stalls(monkeypatch):
    with pytest.raises(CheckError, match="stalls a pipelined loop"):
        compile_damaged(monkeypatch, kernels.product(1, 1, 1, 500), swap_for_a_slower_instruction)


def test_a_load_that_overtakes_a_store(monkeypatch):
    kernel = Kernel()
    kernel.store(kernel.splat(1), "@x")
    kernel.store(kernel.op("vadd.32", kernel.load("@x"), kernel.splat(1)), "@x", VECTOR)

    def swap(code):
        named(code, "vload.32")[0].cycle = named(code, "vstore.32")[0].cycle

    with pytest.raises(CheckError, match=r"vload\.32 .* too soon after vstore\.32"):
        compile_damaged(monkeypatch, kernel.text(x=2 * VECTOR), swap)


def test_a_bundle_with_too_much_in_it(monkeypatch):
    kernel = Kernel()
    for n in range(2):
        kernel.store(kernel.splat(1), "@x", n * VECTOR)

    def crowd(code):
        first, second = named(code, "vstore.32")
        second.cycle = first.cycle

    with pytest.raises(CheckError, match="more stores"):
        compile_damaged(monkeypatch, kernel.text(x=2 * VECTOR), crowd)
