"""Start the wheel's `gconv` command. This is outside the package, which is slower to import."""

import os
import signal
import sys


def main() -> None:
    # Python ignores these, and a program that it starts would too.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    # The command then finds the CUDA libraries that pip installed, as the package does.
    os.environ.setdefault("GCONV_SITE_PACKAGES", os.pathsep.join(sys.path))
    # `gconv view` goes on in this Python.
    os.environ.setdefault("GCONV_PYTHON", sys.executable)
    folder = __file__.rpartition(os.sep)[0]
    os.execv(f"{folder}/gconv/gconv", ["gconv", *sys.argv[1:]])
