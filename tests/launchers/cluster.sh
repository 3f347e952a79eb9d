# shellcheck shell=bash
# A cluster for a launcher's test: the hosts node1 to node3, which are network namespaces. The test itself goes on
# in namespaces of its own, so that its mounts and daemons end with it.
here=$(cd "$(dirname "$0")" && pwd)
if [[ ! -v TEST_HOSTS ]]; then
    isolated=(unshare --mount --net --pid --kill-child --mount-proc)
    "${isolated[@]}" true 2>/dev/null || { echo "skipped: cannot make namespaces" && exit 77; }
    TEST_HOSTS='' exec "${isolated[@]}" "$0" "$@"
fi
# shellcheck source=tests/tools/common.sh
source "$here/../tools/common.sh"
# shellcheck source=scripts/namespaces.sh
source "$here/../../scripts/namespaces.sh"
[[ -e $build/lib/weft/libweft-ofi.so ]] || skip "no libfabric plugin"
export TEST_HOSTS=$hosts WEFT_TIMEOUT=60 TMPDIR=$work PATH=$build/tests:$here:$PATH

# name_hosts LINE...: all that the hosts' resolver knows.
name_hosts() {
    printf '%s\n' '127.0.0.1 localhost' "$@" >"$work/hosts"
}

name_hosts 192.0.2.{'1 node1','2 node2','3 node3'}
mkdir -p /run/netns
mount -t tmpfs none /run/netns
mount --bind "$work/hosts" /etc/hosts
make_hosts 3 2>/dev/null || skip "cannot make network namespaces and a bridge"

# expect_job RANKS NODES TIMES COMMAND...: it succeeds, and each rank of `launched` has the right sum so many times.
expect_job() {
    local ranks=$1 nodes=$2 times=$3 rank line
    expect 0 . "${@:4}"
    for ((rank = 0; rank < ranks; rank++)); do
        line="rank $rank of $ranks on $nodes nodes has the sum $((ranks * (ranks - 1) / 2))"
        (($(grep -c "$line" "$work/out") == times)) || fail "${*:4} did not print \"$line\" $times times"
    done
}

# expect_failure PATTERN COMMAND...: with any status, since a launcher's depends on which rank it sees end first.
expect_failure() {
    expect 0 "$1" bash -c '! "$@"' - "${@:2}"
}

# expect_tools RANKS NODES COMMAND...: under this launcher, the tools are one job.
expect_tools() {
    expect 0 "$1 ranks on $2 node" "${@:3}" weft-bench all_reduce -b 8 -e 8 -n 1
    (($(grep -c 'Out of bounds values : 0 OK' "$work/out") == 1)) || fail "weft-bench did not report once"
    [[ ${TEST_LONG:-} ]] || return 0
    expect 0 . "${@:3}" weft doctor --json --bytes 1M --ignore pcie,network,memlock
    expect_json ".nodes | length == $2"
}
