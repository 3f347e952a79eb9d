# shellcheck shell=bash
# Hosts for a job that are network namespaces. Host i is "$hosts-i", at 192.0.2.i. Its rail r is the interface ethR,
# which leads to portI-R of bridgeR in the namespace "$hosts-switch".
hosts=weft-$$ host_count=0

# plug_in HOST RAIL [RATE]
plug_in() {
    local port=port$1-$2 bucket=(root tbf rate "${3:-}" burst 128kb latency 50ms)
    ip -n "$hosts-switch" link add "$port" type veth peer name "eth$2" netns "$hosts-$1"
    ip -n "$hosts-switch" link set "$port" master "bridge$2" up
    ip -n "$hosts-$1" address add "192.0.2.$((32 * $2 + $1))/27" dev "eth$2"
    ip -n "$hosts-$1" link set "eth$2" up
    [[ -n ${3:-} ]] || return 0
    tc -n "$hosts-$1" qdisc add dev "eth$2" "${bucket[@]}" && tc -n "$hosts-switch" qdisc add dev "$port" "${bucket[@]}"
}

# make_hosts COUNT [RATE [RAILS]]: a rate, as tc spells it, limits each link in both directions.
make_hosts() {
    local host rail
    ip netns add "$hosts-switch" || return
    host_count=$1
    for ((host = 1; host <= host_count; host++)); do
        ip netns add "$hosts-$host"
        ip -n "$hosts-$host" link set lo up
    done
    for ((rail = 0; rail < ${3:-1}; rail++)); do
        ip -n "$hosts-switch" link add "bridge$rail" up type bridge || return
        for ((host = 1; host <= host_count; host++)); do plug_in "$host" "$rail" "${2:-}" || return; done
    done
}

remove_hosts() {
    ((host_count > 0)) || return 0
    for host in switch $(seq "$host_count"); do ip netns delete "$hosts-$host" 2>/dev/null || true; done
    host_count=0
}
