# Unit tests of the alerts, for promtool. Each has series that must fire it beside series that must not.
rule_files: [../../monitoring/alerts.yml]
evaluation_interval: 1m

tests:
  - name: one rank is late
    interval: 1m
    input_series:
      - series: 'weft_rank_kept_waiting_seconds_total{instance="n1", comm="a", rank="0"}'
        values: 0+0.6x20
      - series: 'weft_rank_kept_waiting_seconds_total{instance="n1", comm="a", rank="1"}'
        values: 0+15.6x20
      # These are late in turn.
      - series: 'weft_rank_kept_waiting_seconds_total{instance="n1", comm="b", rank="0"}'
        values: 0+12x20
      - series: 'weft_rank_kept_waiting_seconds_total{instance="n1", comm="b", rank="1"}'
        values: 0+13x20
      # This one wrote a checkpoint.
      - series: 'weft_rank_kept_waiting_seconds_total{instance="n1", comm="c", rank="0"}'
        values: 0 0 0 0 60+0x16
      - series: 'weft_rank_kept_waiting_seconds_total{instance="n1", comm="c", rank="1"}'
        values: 0+0x20
    alert_rule_test:
      - {eval_time: 8m, alertname: WeftStraggler, exp_alerts: []}
      - eval_time: 15m
        alertname: WeftStraggler
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, comm: a, rank: 1}
            exp_annotations:
              summary: Rank 1 of a on n1 keeps the others waiting for 25% of the time.
              description: Look at that rank's GPU, CPUs and input.

  - name: a rank is stopped
    interval: 1m
    input_series:
      - series: 'weft_rank_stopped{instance="n1", comm="a", rank="0"}'
        values: 0 0 0 1 0
      - series: 'weft_rank_stopped{instance="n1", comm="a", rank="1"}'
        values: 0 1 1 1 1
    alert_rule_test:
      - {eval_time: 2m, alertname: WeftRankStopped, exp_alerts: []}
      - eval_time: 3m
        alertname: WeftRankStopped
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, comm: a, rank: 1}
            exp_annotations:
              summary: Rank 1 of a on n1 is stopped.
              description: A signal or a debugger holds its process.

  - name: a rail fails
    interval: 1m
    input_series:
      - series: 'weft_rail_failovers_total{instance="n1", nic="efa_0", rank="0"}'
        values: 0+0x30
      - series: 'weft_rail_failovers_total{instance="n1", nic="efa_1", rank="0"}'
        values: 0 0 1+0x28
      - series: 'weft_rail_failovers_total{instance="n1", nic="efa_1", rank="1"}'
        values: 0 0 1+0x28
    alert_rule_test:
      - {eval_time: 1m, alertname: WeftRailFailover, exp_alerts: []}
      - eval_time: 3m
        alertname: WeftRailFailover
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, nic: efa_1}
            exp_annotations:
              summary: Traffic has left efa_1 on n1 for other rails.
              description: The fault may be at either end. The ranks' logs name the peer.
      - {eval_time: 20m, alertname: WeftRailFailover, exp_alerts: []}

  - name: retransmits rise
    interval: 1m
    input_series:
      - series: 'weft_efa_sent_packets_total{instance="n1", nic="lossy"}'
        values: 0+6000000x30
      - series: 'weft_efa_retransmitted_packets_total{instance="n1", nic="lossy"}'
        values: 0+60x9 600+60000x20
      - series: 'weft_efa_sent_packets_total{instance="n1", nic="busy"}'
        values: 0+60000000x30
      - series: 'weft_efa_retransmitted_packets_total{instance="n1", nic="busy"}'
        values: 900000000+6000x30
      - series: 'weft_efa_sent_packets_total{instance="n1", nic="idle"}'
        values: 0+60x30
      - series: 'weft_efa_retransmitted_packets_total{instance="n1", nic="idle"}'
        values: 0+6x30
    alert_rule_test:
      - {eval_time: 15m, alertname: WeftRetransmitsRising, exp_alerts: []}
      - eval_time: 25m
        alertname: WeftRetransmitsRising
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, nic: lossy}
            exp_annotations:
              summary: lossy on n1 sends 1% of its packets again.
              description: Run weft doctor under a launcher to find the slow pairs of nodes.

  - name: single-bit errors rise
    interval: 1m
    input_series:
      - series: 'weft_gpu_ecc_errors_total{instance="n1", gpu="0", bits="single"}'
        values: 0+1x30
      # Many long ago, and one now.
      - series: 'weft_gpu_ecc_errors_total{instance="n1", gpu="1", bits="single"}'
        values: 5000+0x9 5001+0x20
      # The driver was reloaded.
      - series: 'weft_gpu_ecc_errors_total{instance="n1", gpu="2", bits="single"}'
        values: 5000+0x9 0+0x20
      - series: 'weft_gpu_ecc_errors_total{instance="n1", gpu="3", bits="double"}'
        values: 0+1x30
    alert_rule_test:
      - {eval_time: 5m, alertname: WeftSingleBitErrorsRising, exp_alerts: []}
      - eval_time: 20m
        alertname: WeftSingleBitErrorsRising
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, gpu: 0, bits: single}
            exp_annotations:
              summary: GPU 0 on n1 has corrected over 10 ECC errors in an hour.
              description: No data is wrong, but the memory may be failing. Check it with weft doctor between jobs.

  - name: each XID fires its own alert, for an hour
    interval: 1m
    input_series:
      - series: 'weft_gpu_xid_timestamp_seconds{instance="n1", gpu="0", xid="63"}'
        values: _ _ 110+0x70
      - series: 'weft_gpu_xid_timestamp_seconds{instance="n1", gpu="1", xid="64"}'
        values: _ _ 110+0x70
      - series: 'weft_gpu_xid_timestamp_seconds{instance="n1", gpu="2", xid="79"}'
        values: _ _ 110+0x70
      - series: 'weft_gpu_xid_timestamp_seconds{instance="n1", gpu="3", xid="94"}'
        values: _ _ 110+0x70
      - series: 'weft_gpu_xid_timestamp_seconds{instance="n1", gpu="4", xid="95"}'
        values: _ _ 110+0x70
      # A program's own fault.
      - series: 'weft_gpu_xid_timestamp_seconds{instance="n1", gpu="5", xid="31"}'
        values: _ _ 110+0x70
    alert_rule_test:
      - {eval_time: 1m, alertname: WeftXid63, exp_alerts: []}
      - eval_time: 2m
        alertname: WeftXid63
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, gpu: 0, xid: 63}
            exp_annotations:
              summary: GPU 0 on n1 has marked faulty memory for replacement.
              description: Reset the GPU between jobs, for that to take effect.
      - {eval_time: 62m, alertname: WeftXid63, exp_alerts: []}
      - {eval_time: 1m, alertname: WeftXid64, exp_alerts: []}
      - eval_time: 2m
        alertname: WeftXid64
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, gpu: 1, xid: 64}
            exp_annotations:
              summary: GPU 1 on n1 has failed to replace faulty memory.
              description: Drain the node and reset the GPU. Have it replaced if this comes again.
      - {eval_time: 62m, alertname: WeftXid64, exp_alerts: []}
      - {eval_time: 1m, alertname: WeftXid79, exp_alerts: []}
      - eval_time: 2m
        alertname: WeftXid79
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, gpu: 2}
            exp_annotations:
              summary: GPU 2 on n1 has fallen off the bus.
              description: Drain the node and restart it.
      - {eval_time: 62m, alertname: WeftXid79, exp_alerts: []}
      - {eval_time: 1m, alertname: WeftXid94, exp_alerts: []}
      - eval_time: 2m
        alertname: WeftXid94
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, gpu: 3, xid: 94}
            exp_annotations:
              summary: GPU 3 on n1 had a memory error that hit one process.
              description: Restart that job, and reset the GPU when it is next free.
      - {eval_time: 62m, alertname: WeftXid94, exp_alerts: []}
      - {eval_time: 1m, alertname: WeftXid95, exp_alerts: []}
      - eval_time: 2m
        alertname: WeftXid95
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, gpu: 4, xid: 95}
            exp_annotations:
              summary: GPU 4 on n1 had a memory error that it could not contain.
              description: Drain the node, and reset the GPU before any job uses it again.
      - {eval_time: 62m, alertname: WeftXid95, exp_alerts: []}

  - name: a GPU is lost with no event, or its node goes down after one
    interval: 1m
    input_series:
      - series: 'weft_gpu_lost{instance="n1", gpu="0"}'
        values: 0+0x30
      - series: 'weft_gpu_lost{instance="n1", gpu="1"}'
        values: 0 1+0x29
      - series: 'weft_gpu_xid_timestamp_seconds{instance="n1", gpu="2", xid="79"}'
        values: _ 50 stale
    alert_rule_test:
      - eval_time: 30m
        alertname: WeftXid79
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, gpu: 1}
            exp_annotations:
              summary: GPU 1 on n1 has fallen off the bus.
              description: Drain the node and restart it.
          - exp_labels: {severity: critical, instance: n1, gpu: 2}
            exp_annotations:
              summary: GPU 2 on n1 has fallen off the bus.
              description: Drain the node and restart it.

  - name: the driver hangs
    interval: 1m
    input_series:
      - series: 'weft_nvml_up{instance="n1"}'
        values: 1 0+0x9
      - series: 'weft_gpu_lost{instance="n1", gpu="0"}'
        values: 0+0x10
      - series: 'weft_nvml_up{instance="n2"}'
        values: 1+0x10
      - series: 'weft_gpu_lost{instance="n2", gpu="0"}'
        values: 0+0x10
      - series: 'weft_nvml_up{instance="no_gpus"}'
        values: 0+0x10
    alert_rule_test:
      - {eval_time: 3m, alertname: WeftDriverHangs, exp_alerts: []}
      - eval_time: 8m
        alertname: WeftDriverHangs
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1}
            exp_annotations:
              summary: The GPU driver on n1 does not answer.
              description: No XID can be seen meanwhile. Read the kernel's log.

  - name: ranks join with dcgm-exporter's series, as in the docs
    interval: 1m
    input_series:
      - series: 'weft_rank_info{instance="n1:9338", comm="a", rank="5", UUID="GPU-2"}'
        values: 1
      - series: 'DCGM_FI_DEV_SM_CLOCK{instance="n1:9400", gpu="0", UUID="GPU-1"}'
        values: 1980
      - series: 'DCGM_FI_DEV_SM_CLOCK{instance="n1:9400", gpu="1", UUID="GPU-2"}'
        values: 345
    promql_expr_test:
      - expr: weft_rank_info * on (UUID) group_left (gpu) max by (UUID, gpu) (DCGM_FI_DEV_SM_CLOCK)
        exp_samples:
          - labels: '{instance="n1:9338", comm="a", rank="5", UUID="GPU-2", gpu="1"}'
            value: 345
