#!/usr/bin/env python3
"""Translates a PTX file to C for the double."""

import argparse
import sys
from pathlib import Path

from ptx.emit import translate
from ptx.parse import TranslationError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ptx", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    try:
        arguments.output.write_text(translate(arguments.ptx.read_text(), str(arguments.ptx)))
    except (TranslationError, OSError) as error:
        sys.exit(f"{arguments.ptx}: {error}")


if __name__ == "__main__":
    main()
