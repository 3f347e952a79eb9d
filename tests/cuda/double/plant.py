#!/usr/bin/env python3
"""Plants one fault of ordering in a PTX file, for the double or ThreadSanitizer to find."""

import argparse
import re
import sys
from pathlib import Path

FAULTS = {
    "release": (r"\b((?:st|atom|red)[.\w]*)\.release\b", r"\1.relaxed"),
    "acquire": (r"\b((?:ld|atom)[.\w]*)\.acquire\b", r"\1.relaxed"),
    "scope": (r"(\.(?:acquire|release))\.sys\b", r"\1.gpu"),
    "alias": (r"\bfence\.proxy\.alias;", ""),
    # A barrier that votes keeps its result, but each thread then hears only itself.
    "barrier": (
        r"\bbar(?:rier)?\.(?:sync[^;]*|red\.(?:and|or)[.\w]*\s+([%\w]+),\s*0,\s*([!%\w]+));",
        r"mov.pred \1, \2;",
    ),
}


def plant(text: str, fault: str, kernel: str | None = None, site: int | None = None) -> str:
    """Changes every place where the fault fits, or only one. Given a kernel, it leaves the others out."""
    pattern, replacement = FAULTS[fault]
    if kernel:
        head, *entries = re.split(r"(?=\.visible\s+\.entry\s)", text)
        text = head + "".join(each for each in entries if re.match(rf"\S+\s+\S+\s+{re.escape(kernel)}\s*\(", each))
    seen = 0

    def change(match: re.Match[str]) -> str:
        nonlocal seen
        seen += 1
        if site not in (None, seen - 1):
            return match[0]
        return match.expand(replacement) if match.lastindex else ""

    planted = re.sub(pattern, change, text)
    if seen <= (site or 0):
        raise LookupError(f"there are only {seen} places for the fault '{fault}'")
    return planted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fault", choices=FAULTS)
    parser.add_argument("ptx", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--kernel", help="keep only this kernel")
    parser.add_argument("--site", type=int, help="change only this place, counting from 0")
    arguments = parser.parse_args()
    try:
        planted = plant(arguments.ptx.read_text(), arguments.fault, arguments.kernel, arguments.site)
        arguments.output.write_text(planted)
    except (LookupError, OSError) as error:
        sys.exit(f"{arguments.ptx}: {error}")


if __name__ == "__main__":
    main()
