"""The calling convention, and the registers that it leaves to the allocator."""

from rowcast.intrinsics import assembly
from rowcast.intrinsics.assembly import M, R, V
from rowcast.support.errors import UnsupportedError

REGISTERS = (*R, *V, *M)
"""The allocator knows a register by its place here."""
_INDEX = {register: index for index, register in enumerate(REGISTERS)}

ZERO, STACK_POINTER, LINK = (
    _INDEX[register] for register in (assembly.ZERO, assembly.STACK_POINTER, assembly.LINK)
)
ALLOCATABLE = {
    file: tuple(
        index
        for index, register in enumerate(REGISTERS)
        if register.file == file and index not in (ZERO, STACK_POINTER)
    )
    for file in "rvm"
}
PRESERVED = tuple(
    _INDEX[register] for register in assembly.PRESERVED if register != assembly.STACK_POINTER
)
ARGUMENTS = {
    "r": tuple(_INDEX[register] for register in assembly.SCALAR_ARGUMENTS),
    "v": tuple(_INDEX[register] for register in assembly.VECTOR_ARGUMENTS),
    "m": tuple(_INDEX[register] for register in assembly.MASK_ARGUMENTS),
}
STACK_ARGUMENT_BYTES = 4


def argument_registers(files: list[str]) -> list[int | None]:
    """Where arguments or results of these files travel. None is the stack."""
    free = {file: list(reversed(registers)) for file, registers in ARGUMENTS.items()}
    places: list[int | None] = []
    for file in files:
        if not free[file] and file != "r":
            raise UnsupportedError(
                f"a function takes at most {len(ARGUMENTS['v'])} vectors "
                f"and {len(ARGUMENTS['m'])} masks"
            )
        places.append(free[file].pop() if free[file] else None)
    return places
