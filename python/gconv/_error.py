"""The one exception that gconv raises."""

import enum


class Code(enum.IntEnum):
    DIFFERENCE = 1
    INVALID_INPUT = 2
    BAD_FILE = 3
    UNSUPPORTED = 4
    DEVICE = 5


class Error(RuntimeError):
    """A failure, whose `code` is the exit code that the command line would give for it."""

    __module__ = "gconv"

    def __init__(self, code: int, message: str) -> None:
        self.args = code, message  # torch.compile cannot trace the base class's constructor.
        self.code = code if isinstance(code, Code) else Code(code)  # Nor, in 2.10, an enum's.

    def __str__(self) -> str:
        return str(self.args[1])
