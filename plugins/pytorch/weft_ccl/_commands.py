"""The commands, which lie beside the library so that they find it and its plugins."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    # Python ignores these, and the command's children would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bin" / name, [name, *sys.argv[1:]])


def weft() -> NoReturn:
    _become("weft")


def weft_bench() -> NoReturn:
    _become("weft-bench")
