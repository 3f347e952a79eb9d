# shellcheck shell=bash disable=SC2154 # run sets the options
# Running parts within their limits, and keeping the score.

skipped_status=77
declare -A parts_by_outcome=()
outcomes=(passed 'in part' FAILED 'TIMED OUT' 'NOT RUN' skipped)
running=''

open_logs() {
    mkdir -p "$logs" && : >"$logs/summary.txt" && : >"$logs/parts.log" || exit 2
    part_log=$logs/part.log part_output=$logs/part.out
    trap 'stop_part; say "Interrupted"; exit 1' INT TERM HUP
}

say() {
    printf '%s\n' "$1" | tee -a "$logs/summary.txt"
}

# From within a part.
skip() {
    echo "skipped: $1" >&2
    exit "$skipped_status"
}

is_wanted() {
    local pattern
    for pattern in "${wanted[@]:-*}"; do
        # shellcheck disable=SC2053 # it is meant as a pattern
        [[ $1 != $pattern ]] || return 0
    done
    return 1
}

# A part is a process group of its own. Nothing waits for its end, which a stuck driver could put off for ever.
stop_part() {
    [[ -n $running ]] || return 0
    disown "$running" 2>/dev/null
    kill -KILL -- "-$running" 2>/dev/null
    running=''
}

# judge STATUS: cmocka's status does not tell of the cases that it skipped, but its log does.
judge() {
    if (($1 != 0 && $1 != skipped_status)); then
        echo FAILED
    elif grep -q '^\[  SKIPPED \]' "$part_log"; then
        grep -q '^\[       OK \]' "$part_log" && echo 'in part' || echo skipped
    else
        (($1 == 0)) && echo passed || echo skipped
    fi
}

# run_until SECOND OUTPUT COMMAND...: sets $outcome.
run_until() {
    set -m
    ("${@:3}") </dev/null >>"$2" 2>>"$part_log" &
    running=$!
    set +m
    while kill -0 "$running" 2>/dev/null && ((SECONDS < $1)); do sleep 0.05; done
    outcome='TIMED OUT'
    if ! kill -0 "$running" 2>/dev/null; then
        wait "$running"
        outcome=$(judge $?)
    fi
    stop_part
}

# A line or a few from the log, which say why.
explain() {
    case $outcome in
    passed) ;;
    skipped | 'in part') sed -n 's/^skipped: //p; s/^\[  SKIPPED \] \([^0-9]\)/not run: \1/p' "$part_log" | sort -u ;;
    'NOT RUN') echo "no time was left" ;;
    'TIMED OUT') grep -E '^\[ RUN ' "$part_log" | tail -n 1 ;;
    *) grep -vE '^\[( RUN | +OK |=====)|^weft.* info' "$part_log" | head -n 5 ;;
    esac | cut -c 1-240 | sed 's/^/    /'
}

# part DEADLINE OUTPUT NAME SECONDS COMMAND...
part() {
    local deadline=$1 output=$2 name=$3 start=$SECONDS end=$((SECONDS + 1 + ${limit:-$4 * patience})) outcome='NOT RUN'
    is_wanted "$name" || return 0
    : >"$part_log" && : >"$part_output"
    ((start >= deadline)) || run_until $((end < deadline ? end : deadline)) "$output" "${@:5}"
    parts_by_outcome[$outcome]+=" $name"
    say "$(printf '%-10s %-20s %3d s\n' "$outcome" "$name" $((SECONDS - start)) && explain && cat "$part_output")"
    echo "==== $name: ${*:5}" | cat - "$part_log" >>"$logs/parts.log"
    rm "$part_log" "$part_output"
}

# Checks leave the last quarter of the time to the figures.
check() {
    part $((seconds * 3 / 4)) "$part_log" "$@"
}

# Its output is shown.
figure() {
    part "$seconds" "$part_output" "$@"
}

conclude() {
    local outcome names
    say ''
    ((${#parts_by_outcome[@]} > 0)) || { say "No part is named ${wanted[*]}" && exit 2; }
    for outcome in "${outcomes[@]}"; do
        read -ra names <<<"${parts_by_outcome[$outcome]:-}"
        ((${#names[@]} == 0)) || say "${#names[@]} $outcome: ${names[*]}"
    done
    say "It took $SECONDS s. The logs are in $logs."
    for outcome in FAILED 'TIMED OUT' 'NOT RUN'; do [[ -z ${parts_by_outcome[$outcome]:-} ]] || exit 1; done
    [[ -n ${parts_by_outcome[passed]:-}${parts_by_outcome[in part]:-} ]] || exit "$skipped_status"
}
