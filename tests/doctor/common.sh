# shellcheck shell=bash
# A node that is made of files: a sysfs tree under $work/root, and the state of the double of NVML.
# shellcheck source=tests/tools/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../tools/common.sh"
unset WEFT_DEVICE CUDA_VISIBLE_DEVICES "${!FI_@}"
export LD_LIBRARY_PATH=$build/tests/nvml DOUBLE_STATE=$work/state DOUBLE_LINKS=18 DOUBLE_REMOTE=hidden
bus=$work/root/sys/bus/pci/devices
mkdir -p "$bus"

# plug PATH CLASS VENDOR DEVICE: a device with 16 lanes at 32 GT/s, under the bridges that the path names.
plug() {
    local at=$work/root/sys/devices/pci0000:00/$1 end
    mkdir -p "$at"
    ln -s "$at" "$bus/"
    echo "$2" >"$at/class" && echo "$3" >"$at/vendor" && echo "$4" >"$at/device"
    for end in current max; do
        echo 16 >"$at/${end}_link_width" && echo '32.0 GT/s PCIe' >"$at/${end}_link_speed"
    done
}

# set_port ADDRESS LAYER STATE
set_port() {
    local port=$bus/$1/infiniband/rdma/ports/1
    mkdir -p "$port"
    echo "$2" >"$port/link_layer" && echo "$3" >"$port/state"
}

# expect_findings STATUS FINDING... -- COMMAND...: the JSON has exactly these warnings and errors, each with a cure.
# A finding is a pattern for "SEVERITY CHECK TEXT".
expect_findings() {
    local status=$1 wanted=()
    while shift && [[ $1 != -- ]]; do wanted+=("$1"); done
    expect "$status" . "${@:2}" --json
    jq -e '[.nodes[].findings[], .findings[] | select(.severity != "ok")] as $found
        | ($found | length == ($ARGS.positional | length) and all(.cure | length > 0))
        and all($ARGS.positional[]; . as $wanted | any($found[]; "\(.severity) \(.check) \(.text)" | test($wanted)))' \
        --args "${wanted[@]}" <"$work/out" >/dev/null || fail "the findings are not exactly: ${wanted[*]}"
}
