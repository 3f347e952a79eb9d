# shellcheck shell=bash disable=SC2154 # run sets the facts and the options
# The parts that print figures. Each runs in a shell of its own, which it ends if a measurement fails.

weft_library=$here/lib/weft/libnccl.so.2

heading() {
    printf '    %s\n' "$@"
    ((!facts[double])) || echo "    MEANINGLESS: these figures come from the double of CUDA, on a CPU."
}

# speed ARGUMENT...: gpu_speed's first line goes to $version, and the others to $rows.
speed() {
    local brief=() output
    ((!facts[double])) || brief=(-n 2 -m 1)
    output=$(gpu_speed "${brief[@]}" "$@") || exit 1
    version=${output%%$'\n'*} rows=${output#*$'\n'}
}

default_blocks() {
    weft env | sed -n 's/^WEFT_GPU_BLOCKS=\([0-9]*\).*/\1/p'
}

print_latency() {
    local ranks gpus room
    room=$(room_for "$(default_blocks)")
    ((room >= 2)) || skip "2 ranks need more multiprocessors"
    heading "Microseconds for an all-reduce of float32, with a thread for each rank"
    printf '    %5s %5s %8s %13s %11s %14s %13s\n' ranks GPUs bytes 'back to back' 'in a graph' 'call and wait' 'enqueue only'
    for ranks in 2 8; do
        ((ranks <= room)) || continue
        gpus=$((ranks < facts[gpus] ? ranks : facts[gpus]))
        speed -l -r $ranks -g $gpus "$weft_library" all_reduce 8 4096 65536
        awk -v ranks=$ranks -v gpus=$gpus \
            '{ printf "    %5d %5d %8d %13.1f %11.1f %14.1f %13.1f\n", ranks, gpus, $1, $2, $3, $4, $5 }' <<<"$rows"
    done
}

# bandwidth_row LABEL WORK RANKS BLOCKS [-R]: needs $bytes. The first row sets $copy_time.
bandwidth_row() {
    local buffers=$((2 * $3))
    (($3 * $4 <= facts[multiprocessors])) || return 0
    [[ $2 != reduce_scatter ]] || buffers=$(($3 + 1))
    WEFT_ALGO=reduce_scatter:direct WEFT_GPU_BLOCKS=$4 speed -r "$3" "${@:5}" "$weft_library" "$2" "$bytes"
    awk -v label="$1" -v ranks="$3" -v blocks="$4" -v work="$2" -v buffers=$buffers -v copy="${copy_time:=${rows#* }}" '{
        share = 100 * (buffers / $2) / (2 / copy)
        printf "    %-28s %5d %6s %10.1f %8.1f %7.1f%%%s\n", label, ranks, work == "copy" ? "" : blocks, $2,
            buffers * $1 / $2 / 1000, share, (share < 90 ? "  below the target" : "") }' <<<"$rows"
}

print_bandwidth() {
    local bytes=$((facts[double] ? 1 << 17 : 1 << 28)) copy_time='' blocks filling
    heading "Bandwidth on GPU 0, with $((bytes >> 10)) KiB of float32 from each rank. The target is 90% of the copy's." \
        "It counts each rank's input read once and its output written once, over the time of the call." \
        "That is all of the kernels' memory traffic, except in an all-reduce, which moves more than is counted."
    printf '    %-28s %5s %6s %10s %8s %8s\n' '' ranks blocks us GB/s 'of copy'
    bandwidth_row 'device-to-device copy' copy 1 8
    for blocks in "$(default_blocks)" "${facts[most_blocks]}"; do
        filling=$((facts[multiprocessors] / blocks < 8 ? facts[multiprocessors] / blocks : 8))
        bandwidth_row 'scaled sum' scale 1 "$blocks"
        bandwidth_row 'reduce-scatter, registered' reduce_scatter 2 "$blocks" -R
        ((filling <= 2)) || bandwidth_row 'reduce-scatter, registered' reduce_scatter $filling "$blocks" -R
        bandwidth_row 'all-reduce, registered' all_reduce 2 "$blocks" -R
        bandwidth_row 'all-reduce' all_reduce 2 "$blocks"
    done
}

print_comparison() {
    local work ours sizes=(256 4096 65536) ranks=$((facts[gpus] < 8 ? facts[gpus] : 8))
    [[ -n $nccl ]] || skip "no libnccl.so.2; name it with --nccl"
    ((facts[double])) || sizes+=($((1 << 20)) $((1 << 24)) $((1 << 28)))
    heading "Microseconds for calls back to back on $ranks GPUs, both libraries at their defaults. NCCL is $nccl."
    for work in all_reduce all_to_all; do
        speed -r $ranks -g $ranks "$weft_library" $work "${sizes[@]}"
        ours=$rows
        speed -r $ranks -g $ranks "$nccl" $work "${sizes[@]}"
        printf '    %-10s %10s %10s %13s %12s\n' $work bytes Weft "NCCL $version" 'NCCL / Weft'
        paste <(echo "$ours") <(echo "$rows") | awk '{ printf "    %21d %10.1f %13.1f %12.2f\n", $1, $2, $4, $4 / $2 }'
    done
}
