"""`python -m weft_ccl` compiles the adapter ahead of the first job, and prints where it is."""

import argparse
import sys

from . import _adapter

argparse.ArgumentParser(prog="python -m weft_ccl", description=__doc__).parse_args()
try:
    _adapter.load()
except RuntimeError as error:
    sys.exit(f"weft: {error}")
print(_adapter.build())
