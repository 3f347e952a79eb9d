# shellcheck shell=bash
# What the tests of `weft metrics` share.
# shellcheck source=tests/tools/common.sh
source "$(dirname "$0")/../tools/common.sh"
export WEFT_PEER_TIMEOUT=10min no_proxy='*'
touch "$work/out" "$work/err"

# Ranks die with their launcher.
finish() {
    local started
    mapfile -t started < <(jobs -p)
    { kill -KILL "${started[@]}" && wait; } 2>/dev/null || true
    rm -rf "$work"
}
trap finish EXIT

need() {
    local program
    for program; do command -v "$program" >/dev/null || skip "no $program"; done
}

# eventually COMMAND...
eventually() {
    local deadline=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS < deadline)) || fail "still not true after a minute: $*"
        sleep "${pause:-0.05}"
    done
}

# serve [OPTION...]: starts the server on a free port of loopback, and sets $server and $address.
# shellcheck disable=SC2034
serve() {
    : >"$work/served"
    weft metrics --listen 0 "$@" >"$work/served" &
    server=$!
    eventually grep -q /metrics "$work/served"
    address=$(sed -E 's|.*//(.*)/metrics|\1|' "$work/served")
}

# scrape [PATTERN]: into $work/out. It is true if a line matches.
scrape() {
    curl -sSfg --max-time 20 "http://$address/metrics" >"$work/out" && grep -qE -- "${1:-.}" "$work/out"
}

# values PATTERN: of the series in $work/out that match, on one line.
values() {
    grep -E -- "^$1" "$work/out" | awk '{ print $NF }' | paste -sd ' '
}

# expect_values PATTERN VALUES
expect_values() {
    [[ $(values "$1") == "$2" ]] || fail "$1 is \"$(values "$1")\", not \"$2\""
}

# promtool lets a series come twice.
expect_valid() {
    promtool check metrics <"$work/out" 2>"$work/err" || fail "promtool refuses the metrics"
    [[ -z $(sed -E '/^#/!s/ [^ ]+$//' "$work/out" | sort | uniq -d) ]] || fail "a series comes twice"
}

# make_nic NAME DRIVER COUNTER=VALUE...: in the sysfs at $work/sys.
make_nic() {
    local nic=$work/sys/class/infiniband/$1 counter
    mkdir -p "$nic/device" "$nic/ports/1/hw_counters"
    [[ -z $2 ]] || ln -sfn "../../../bus/pci/drivers/$2" "$nic/device/driver"
    for counter in "${@:3}"; do echo "${counter#*=}" >"$nic/ports/1/hw_counters/${counter%%=*}"; done
}

# with_gpus COMMAND...: on the double of NVML, whose state tell_nvml adds to.
with_gpus() {
    LD_LIBRARY_PATH=$build/tests/nvml DOUBLE_GPUS="0000:10:00.0 0000:a4:00.0" DOUBLE_STATE=$work/nvml "$@"
}

tell_nvml() {
    echo "$*" >>"$work/nvml"
}
