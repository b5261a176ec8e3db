"""The errors that a user can cause. Each names the file or layer, the cause and the way out."""


class RowcastError(Exception):
    """The base of every error that is the input's fault and not the compiler's."""


class ModelError(RowcastError):
    """A model is missing, damaged, or does not fit the options given for it."""


class UnsupportedError(ModelError):
    """A model is sound, but uses something that cannot be compiled."""


class LimitError(RowcastError):
    """An input is past a stated limit, or does not fit the machine."""


class MemoryBoundError(LimitError):
    """A model does not fit `--memory`, but would fit `least` bytes."""

    def __init__(self, message: str, least: int = 0) -> None:
        super().__init__(message)
        self.least = least


class FormatError(RowcastError):
    """An object, assembly, IR, machine or calibration file cannot be read."""


class InputError(RowcastError):
    """The tensors given to a program have the wrong names, shapes, types or values."""


class TrapError(RowcastError):
    """A running program trapped, or ran past its cycle limit."""
