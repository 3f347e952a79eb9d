"""Runs PyTorch's own distributed_test suite on $BACKEND, and writes each test's outcome to a JSON file.

Usage: upstream.py OUTCOMES.json [REGULAR_EXPRESSION]
"""

import json
import multiprocessing
import os
import re
import sys
import tempfile
import unittest

folder = tempfile.TemporaryDirectory()
for name in "barrier", "test_dir", "init_dir":
    os.mkdir(f"{folder.name}/{name}")
os.environ.update(TEMP_DIR=folder.name, INIT_METHOD=f"file://{folder.name}/init_dir/shared", MASTER_ADDR="127.0.0.1")
os.environ.setdefault("WORLD_SIZE", "3")

# The suite reads all of that, and this table, when it is imported.
import torch.distributed as dist  # noqa: E402
from torch.testing._internal.common_distributed import DistTestCases  # noqa: E402

dist.BackendConfig("weft")
for feature in "plugin", "ddp", "subgroup", "gpu", "cuda":
    DistTestCases.backend_feature[feature].add("weft")

from torch.testing._internal import common_utils  # noqa: E402
from torch.testing._internal.distributed import distributed_test  # noqa: E402

distributed_test.PROFILING_SUPPORTED_BACKENDS.append("weft")
distributed_test.SEND_RECV_PROFILING_SUPPORTED_BACKENDS.append("weft")
common_utils.SEED = 1234


class Suite(distributed_test.TestDistBackend, distributed_test.DistributedTest._DistTestBase):
    def setUp(self):
        super().setUp()
        self._start_processes(multiprocessing.get_context("fork").Process)


def outcome_of(name):
    result = unittest.TestResult()
    Suite(name).run(result)
    troubles = [text for _, text in result.errors + result.failures]
    return troubles[0] if troubles else "skipped" if result.skipped else "passed"


names = filter(re.compile("".join(sys.argv[2:])).search, unittest.defaultTestLoader.getTestCaseNames(Suite))
outcomes = {name: outcome_of(name) for name in names}
with open(sys.argv[1], "w") as file:
    json.dump(outcomes, file, indent=1)
