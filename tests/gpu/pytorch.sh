# shellcheck shell=bash disable=SC2154 # run sets the options
# The parts that use the machine's own PyTorch.

# The bundle's CUDA runtime and libnccl.so.2 must not take the place of PyTorch's.
use_machines_libraries() {
    export PYTHONPATH=$here/pytorch${PYTHONPATH:+:$PYTHONPATH} OMP_NUM_THREADS=1
    export LD_LIBRARY_PATH=${machine_libraries:+$machine_libraries:}$here/pytorch/weft_ccl/lib
    unset PYTORCH_ALLOC_CONF TORCH_DEVICE_BACKEND_AUTOLOAD
}

# While the first parts run. Whichever part needs the adapter waits for it, and reports a failure.
compile_adapter_meanwhile() {
    is_wanted pytorch-streams || return 0
    (use_machines_libraries && exec timeout 300 "$python" -m weft_ccl) </dev/null &>/dev/null &
    compiling=$!
    trap 'jobs -pr | grep -qx "$compiling" && kill "$compiling"' EXIT
}

run_checks() {
    command -v "$python" >/dev/null || skip "no $python; name one that has PyTorch with --python"
    use_machines_libraries
    "$python" "$here/pytorch/check.py" "$@"
}

# pytorch MODULE...
pytorch() {
    if ((facts[double])); then
        TEST_BUILD=$here/pytorch/build run_checks --stand-in "$@"
    else
        run_checks "$@"
    fi
}

# PyTorch's own backend for NCCL, which has no stand-in.
pytorch_over_nccl_abi() {
    LD_PRELOAD=$here/lib/weft/libnccl.so.2 run_checks --backend nccl "$@"
}

with_expandable_segments() {
    PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True "$@"
}
