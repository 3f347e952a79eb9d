# shellcheck shell=bash
# What the tools' tests share. Their first argument is the build directory.
set -euo pipefail
build=$1
PATH=$build/bin:$PATH
unset "${!WEFT_@}" "${!NCCL_@}" "${!SLURM_@}" "${!PET_@}" RANK JOB_COMPLETION_INDEX KUBERNETES_SERVICE_HOST
export WEFT_DEVICE=host # or the tools would take a GPU where there is one
export WEFT_TRACE_DIR=off
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

skip() {
    echo "skipped: $1"
    exit 77
}

fail() {
    echo "FAILED: $1"
    cat "$work/out" "$work/err"
    exit 1
}

# expect STATUS PATTERN COMMAND...: the command exits so, and its output matches. $work/out keeps its stdout.
expect() {
    local wanted=$1 pattern=$2 status=0
    shift 2
    timeout 120 "$@" >"$work/out" 2>"$work/err" || status=$?
    ((status == wanted)) || fail "$* exited with $status, not $wanted"
    grep -qE -- "$pattern" "$work/out" "$work/err" || fail "$* did not print /$pattern/"
}

# expect_json FILTER [FILE]: jq's filter is true of the last output.
expect_json() {
    jq -e "$1" "${2:-$work/out}" >/dev/null || fail "the JSON does not satisfy $1"
}
