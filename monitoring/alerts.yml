# Alert rules for `weft metrics`. Name this file under rule_files in prometheus.yml.
# The thresholds are starting points: none has been tuned on a real cluster.
groups:
  - name: weft-jobs
    rules:
      # Ranks that are late in turn raise nothing, since the most punctual one's share is taken off.
      - alert: WeftStraggler
        expr: |
          rate(weft_rank_kept_waiting_seconds_total[5m])
            - on (comm) group_left min by (comm) (rate(weft_rank_kept_waiting_seconds_total[5m]))
            > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            Rank {{ $labels.rank }} of {{ $labels.comm }} on {{ $labels.instance }} keeps the others waiting
            for {{ $value | humanizePercentage }} of the time.
          description: Look at that rank's GPU, CPUs and input.

      - alert: WeftRankStopped
        expr: weft_rank_stopped == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Rank {{ $labels.rank }} of {{ $labels.comm }} on {{ $labels.instance }} is stopped.
          description: A signal or a debugger holds its process.

  - name: weft-network
    rules:
      - alert: WeftRailFailover
        expr: sum by (instance, nic) (increase(weft_rail_failovers_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Traffic has left {{ $labels.nic }} on {{ $labels.instance }} for other rails.
          description: The fault may be at either end. The ranks' logs name the peer.

      # Some retransmits are normal for EFA, and a few are a large share of an idle device's packets.
      - alert: WeftRetransmitsRising
        expr: |
          rate(weft_efa_retransmitted_packets_total[5m]) / rate(weft_efa_sent_packets_total[5m]) > 0.001
            and rate(weft_efa_retransmitted_packets_total[5m]) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.nic }} on {{ $labels.instance }} sends {{ $value | humanizePercentage }} of its packets again.
          description: Run weft doctor under a launcher to find the slow pairs of nodes.

  # The XID rules read the event's time. So they catch one that came before the first scrape, and they last
  # for their hour even if the node goes down.
  - name: weft-gpus
    rules:
      - alert: WeftSingleBitErrorsRising
        expr: increase(weft_gpu_ecc_errors_total{bits="single"}[1h]) > 10
        labels: {severity: warning}
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} has corrected over 10 ECC errors in an hour.
          description: No data is wrong, but the memory may be failing. Check it with weft doctor between jobs.

      - alert: WeftXid63
        expr: time() - max_over_time(weft_gpu_xid_timestamp_seconds{xid="63"}[1h]) < 3600
        labels: {severity: warning}
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} has marked faulty memory for replacement.
          description: Reset the GPU between jobs, for that to take effect.

      - alert: WeftXid64
        expr: time() - max_over_time(weft_gpu_xid_timestamp_seconds{xid="64"}[1h]) < 3600
        labels: {severity: critical}
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} has failed to replace faulty memory.
          description: Drain the node and reset the GPU. Have it replaced if this comes again.

      # The driver may lose a GPU without sending the event.
      - alert: WeftXid79
        expr: |
          max without (xid) (
            time() - max_over_time(weft_gpu_xid_timestamp_seconds{xid="79"}[1h]) < 3600 or weft_gpu_lost == 1
          )
        labels: {severity: critical}
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} has fallen off the bus.
          description: Drain the node and restart it.

      - alert: WeftXid94
        expr: time() - max_over_time(weft_gpu_xid_timestamp_seconds{xid="94"}[1h]) < 3600
        labels: {severity: warning}
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} had a memory error that hit one process.
          description: Restart that job, and reset the GPU when it is next free.

      - alert: WeftXid95
        expr: time() - max_over_time(weft_gpu_xid_timestamp_seconds{xid="95"}[1h]) < 3600
        labels: {severity: critical}
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} had a memory error that it could not contain.
          description: Drain the node, and reset the GPU before any job uses it again.

      # On a node without GPUs, NVML is down too, but there are no series of GPUs.
      - alert: WeftDriverHangs
        expr: weft_nvml_up == 0 and on (instance) weft_gpu_lost
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The GPU driver on {{ $labels.instance }} does not answer.
          description: No XID can be seen meanwhile. Read the kernel's log.
