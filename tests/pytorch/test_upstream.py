"""What passes on Gloo in PyTorch's own suite passes on Weft."""

import collections
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.long

# It wants the backend's name in DDP's log, where PyTorch writes "custom" for every backend that is not built in.
EXCEPTIONS = {"test_ddp_logging_data_cpu": "'custom' !="}


def outcomes(folder, pattern, **settings):
    command = [sys.executable, Path(__file__).with_name("upstream.py"), "outcomes.json", pattern]
    subprocess.run(command, cwd=folder, env={**os.environ, **settings}, check=True, timeout=3000)
    found = json.loads((folder / "outcomes.json").read_text())
    print(settings, collections.Counter(text if text in ("passed", "skipped") else "failed" for text in found.values()))
    return found


@pytest.mark.parametrize(("size", "pattern"), [("3", "."), ("8", "group|monitored")], ids=["all", "of-subgroups"])
def test_what_passes_on_gloo(tmp_path, size, pattern):
    on_gloo = outcomes(tmp_path, pattern, WORLD_SIZE=size, BACKEND="gloo")
    wanted = [name for name, outcome in on_gloo.items() if outcome == "passed"]
    assert len(wanted) > 20
    # Some tests run only under Gloo's name.
    for backend, as_gloo, allowed in ("weft", "0", {"passed", "skipped"}), ("gloo", "1", {"passed"}):
        got = outcomes(tmp_path, pattern, WORLD_SIZE=size, BACKEND=backend, WEFT_AS_GLOO=as_gloo)
        others = {name: got[name] for name in wanted if got[name] not in allowed}
        assert not {name: text for name, text in others.items() if EXCEPTIONS.get(name, "\0") not in text}
        assert sum(got[name] == "passed" for name in wanted) > len(wanted) // 2
