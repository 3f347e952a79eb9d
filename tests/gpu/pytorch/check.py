"""Runs the `check_*` functions of some modules, on two ranks that share a GPU. It needs no pytest, and reports as
cmocka does."""

import argparse
import ctypes
import importlib
import importlib.util
import itertools
import os
import sys


def skip(reason):
    print(f"skipped: {reason}")
    sys.exit(77)


def require_gpu():
    """A child asks, since the ranks are forked and CUDA does not survive that."""
    import torch

    if os.fork() == 0:
        os._exit(not torch.cuda.is_available())
    if os.wait()[1] != 0:
        skip(f"PyTorch {torch.__version__} sees no GPU")


def require_adapter():
    from weft_ccl import _adapter

    try:
        _adapter.load()
    except RuntimeError as error:
        if str(error).startswith(("Weft must compile", "Weft needs")):
            skip(error)
        raise


def prepare(options):
    if not importlib.util.find_spec("torch"):
        skip(f"{sys.executable} has no PyTorch")
    if options.backend == "nccl":
        assert hasattr(ctypes.CDLL(None), "weft_version"), "Weft's libnccl.so.2 is not preloaded"
    if options.stand_in:
        importlib.import_module("stand_in")
        importlib.import_module("ranks").LIMIT *= 5
    else:
        require_gpu()
    if options.backend == "weft":
        require_adapter()


def report(mark, check):
    print(f"[{mark}] {check.__module__}.{check.__name__}", flush=True)


def run_in_turn(me, name, checks, passed):
    from tools import gpu

    gpu.set_device(gpu.device_count() - 1)
    me.join(name)
    for check in checks:
        me.meet()
        if me.rank == 0:
            report(" RUN      ", check)
        check(me)
        gpu.synchronize()
        if not hasattr(check, "killed"):
            me.meet()
        if me.rank == 0:
            report("       OK ", check)
            passed.value += 1


def run_job(checks, backend):
    """Runs the first few in one job, since CUDA starts slowly. Gives those that are left, and whether all is well."""
    import ranks

    job = list(itertools.takewhile(lambda check: not hasattr(check, "killed"), checks)) or checks[:1]
    passed = ranks.context.Value("i", lock=False)
    try:
        killed = getattr(job[0], "killed", ())
        ranks.run(run_in_turn, backend=None, killed=killed, name=backend, checks=job, passed=passed)
    except AssertionError as error:
        failed = min(passed.value, len(job) - 1)
        report("  FAILED  ", job[failed])
        print(str(error) or "a rank crashed or hung", flush=True)
        return checks[failed + 1 :], False
    return checks[len(job) :], True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=["weft", "nccl"], default="weft")
    parser.add_argument("--stand-in", action="store_true", help="use tests/pytorch/stand_in in place of CUDA")
    parser.add_argument("modules", nargs="+")
    options = parser.parse_args()
    prepare(options)
    modules = map(importlib.import_module, options.modules)
    checks = [each for module in modules for name, each in vars(module).items() if name.startswith("check_")]
    outcomes = []
    while checks:
        checks, is_well = run_job(checks, options.backend)
        outcomes.append(is_well)
    return 0 if outcomes and all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
