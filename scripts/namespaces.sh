# shellcheck shell=bash
# Hosts for a job that are network namespaces, joined by a bridge in another. Host i is "$hosts-i", at 192.0.2.i.
hosts=weft-$$ host_count=0

# make_hosts COUNT [RATE]: a rate, as tc spells it, limits each link in both directions.
make_hosts() {
    local host bucket=(root tbf rate "${2:-}" burst 128kb latency 50ms)
    ip netns add "$hosts-switch" || return
    host_count=$1
    ip -n "$hosts-switch" link add bridge0 up type bridge || return
    for ((host = 1; host <= host_count; host++)); do
        ip netns add "$hosts-$host"
        ip -n "$hosts-switch" link add "port$host" type veth peer name eth0 netns "$hosts-$host"
        ip -n "$hosts-switch" link set "port$host" master bridge0 up
        ip -n "$hosts-$host" address add "192.0.2.$host/24" dev eth0
        ip -n "$hosts-$host" link set eth0 up
        ip -n "$hosts-$host" link set lo up
        [[ -n ${2:-} ]] || continue
        tc -n "$hosts-$host" qdisc add dev eth0 "${bucket[@]}" || return
        tc -n "$hosts-switch" qdisc add dev "port$host" "${bucket[@]}"
    done
}

remove_hosts() {
    ((host_count > 0)) || return 0
    for host in switch $(seq "$host_count"); do ip netns delete "$hosts-$host" 2>/dev/null || true; done
    host_count=0
}
