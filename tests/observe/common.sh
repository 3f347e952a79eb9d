# shellcheck shell=bash
# What the tests of the watching tools share. They run in a PID namespace, so that the tools find no other job, and
# so that their ranks end with them.
if (($$ != 1)); then
    isolate=(unshare --pid --fork --kill-child --mount-proc)
    ((EUID == 0)) || isolate+=(--map-root-user)
    "${isolate[@]}" true 2>/dev/null || { echo "skipped: cannot make a PID namespace" && exit 77; }
    exec "${isolate[@]}" "$0" "$@"
fi
# shellcheck source=tests/tools/common.sh
source "$(dirname "$0")/../tools/common.sh"
[[ -e $build/lib/weft/libweft-ofi.so ]] || skip "no libfabric plugin"
touch "$work/out" "$work/err"
pids=()

# Puts a rank on one of two simulated nodes, and replaces this shell with the command.
place_rank() {
    WEFT_HOSTID=node$((WEFT_RANK / 4)) WEFT_SOCKET_IFNAME=lo exec "$@"
}

# start_rank RANK NAME BYTES
start_rank() {
    WEFT_RANK=$1 place_rank "$build/tests/trainer" "$2" "$3" >"$work/rank$1" 2>&1 &
    pids[$1]=$!
}

# await_ranks WORD RANK...: until each has printed it.
await_ranks() {
    local rank end=$((SECONDS + 60))
    for rank in "${@:2}"; do
        until grep -qs "^$1" "$work/rank$rank"; do
            ((SECONDS < end)) || fail "rank $rank has not said '$1', but: $(cat "$work/rank$rank")"
            sleep 0.05
        done
    done
}

end_job() {
    ((${#pids[@]} == 0)) || { kill -KILL "${pids[@]}" || true; wait; } 2>/dev/null
    pids=()
    rm -f "$work"/rank?
}

kill_rank() {
    { kill -KILL "${pids[$1]}" && wait "${pids[$1]}"; } 2>/dev/null || true
}

# start_job NAME BYTES: 8 ranks.
start_job() {
    local rank
    end_job
    for rank in {0..7}; do start_rank "$rank" "$1" "$2"; done
    await_ranks running {0..7}
}

export WEFT_WORLD_SIZE=8 WEFT_TOKEN=$work WEFT_ROOT=127.0.0.1:29600-29650
look_with=()

# await_verdict KIND RANKS [FLAG...]: a look may miss what is there, so it takes several, but none may blame another.
# RANKS is a condition of jq's on the list of those that are named.
await_verdict() {
    local end=$((SECONDS + 30)) verdict='.communicators[0].verdict'
    while true; do
        expect 0 communicators "${look_with[@]}" weft status --json "${@:3}"
        ! jq -e "$verdict | .kind == \"$1\" and (.ranks | $2)" "$work/out" >/dev/null || return 0
        expect_json "$verdict | .kind == \"healthy\" or (.ranks | $2) or \"$1\" == \"healthy\""
        ((SECONDS < end)) || fail "the verdict is never $1"
    done
}

# await_json FILTER [FLAG...]
await_json() {
    local end=$((SECONDS + 30))
    until expect 0 communicators weft status --json "${@:2}" && jq -e "$1" "$work/out" >/dev/null; do
        ((SECONDS < end)) || fail "the JSON never satisfies $1"
    done
}

expect_health() {
    expect 0 communicators "${look_with[@]}" weft status --json "$@"
    expect_json '.communicators | length == 1 and .[0].verdict.kind == "healthy"'
}
