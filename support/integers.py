"""Rounding to multiples, and to the machine's 32 bits."""

WORD_MASK = 0xFFFF_FFFF


def ceil_div(amount: int, step: int) -> int:
    return -(-amount // step)


def round_up(amount: int, step: int) -> int:
    return ceil_div(amount, step) * step


def power_of_two_from(count: int) -> int:
    return 1 << (count - 1).bit_length()


def wrap(number: int) -> int:
    """The signed 32-bit number with the same low bits."""
    return (number + 0x8000_0000 & WORD_MASK) - 0x8000_0000
