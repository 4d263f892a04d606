# Each workload against its own past at similar load, and the waste that needs no past to judge.
#
# A line that ends in `# set: NAME` holds that setting as its last number or duration. Edit it, run
# `deploy/rules/configure FOLDER NAME=VALUE...`, or set prometheusRule.thresholds.NAME in the chart.
# docs/monitoring.md lists the settings and the recorded series.
groups:
  - name: hopper-efficiency
    interval: 1m # set: interval
    rules:
      # Load is rows per step: the engine's, else the probe's. With neither, it is the tensor pipe's
      # percentage while kernels run, which grows with the rows. `basis` keeps the three apart.
      # The 0.99 keeps a steady 8 rows, give or take rounding, out of the class above 8.
      - record: pod:hopper_load:level
        expr: |
          0.99 * (
            label_replace(pod:hopper_real_rows:mean, "basis", "engine", "", "")
            or ignoring (basis) label_replace(
              pod:hopper_launched_rows:mean
              or pod:hopper_steps:rate{part="step_rows"} / ignoring (part) (pod:hopper_steps:rate{part="steps"} > 0),
              "basis", "probe", "", "")
            or ignoring (basis) label_replace(
              100 * avg by (namespace, workload, pod) (
                gpu_pod:hopper_holder:info * on (instance, uuid, gpu_instance) group_left ()
                (gpu:hopper_ceiling:ratio{ceiling="tensor"} / ignoring (ceiling) (gpu:hopper_busy:ratio > 0))
              ),
              "basis", "tensor", "", "")
          )

      # Stall shares change slowly with load, so their classes are powers of two.
      - record: pod:hopper_load:octave
        expr: 2 ^ ceil(log2(clamp_min(pod:hopper_load:level, 1)))

      # Fill is a sawtooth: 1 at 8 rows, 0.56 at 9. Four classes to an octave (8, 10, 12, 14, 16, 20,
      # 24 ...) end where tiles and graph sizes do, and load alone moves fill by under a fifth in each.
      - record: pod:hopper_load:class
        expr: |
          count_values without () ("load",
            ceil(8 * pod:hopper_load:level / pod:hopper_load:octave) * pod:hopper_load:octave / 8
          )

      - record: pod:hopper_view:ratio
        labels: {view: fill}
        expr: |
          (pod:hopper_token_fill:ratio or pod:hopper_fragment_fill:ratio)
          * on (namespace, workload, pod) group_right pod:hopper_load:class

      - record: pod:hopper_view:ratio
        labels: {view: wave_efficiency}
        expr: pod:hopper_wave_efficiency:ratio * on (namespace, workload, pod) group_right pod:hopper_load:class

      - record: pod:hopper_view:ratio
        labels: {view: stall}
        expr: |
          pod:hopper_warp_stall:ratio * on (namespace, workload, pod) group_left (basis, load)
          count_values without () ("load", pod:hopper_load:octave)

      # What the workload's pods usually got at the load that this pod has now.
      - record: pod:hopper_view_baseline:ratio
        expr: |
          group without () (pod:hopper_view:ratio) * ignoring (pod) group_left () (
            quantile_over_time(0.5, workload:hopper_view_history:ratio[1d]) # set: baseline
            and count_over_time(workload:hopper_view_history:ratio[1d]) # set: baseline
              >= 30 # set: baseline_samples
          )

      # Above 0 is worse: a fall as a share of the baseline, and for stalls a rise in points. It names
      # no pod and no load, so neither a rollout nor a change in traffic restarts an alert.
      - record: workload:hopper_view_regression:ratio
        expr: |
          avg by (namespace, workload, view, reason) (
            1 - pod:hopper_view:ratio{view!="stall"} / (pod:hopper_view_baseline:ratio > 0)
            or pod:hopper_view:ratio{view="stall"} - pod:hopper_view_baseline:ratio
          )

      # The last value stands through a restart, or a short visit to a load that has no past. A sudden
      # change in load can look bad for one window, so keep window + regression_hold <= regression_for.
      - alert: HopperFillRegression
        expr: |
          last_over_time(workload:hopper_view_regression:ratio{view="fill"}[5m]) # set: regression_hold
          > 0.2 # set: fill_drop
        for: 15m # set: regression_for
        labels: {severity: warning}
        annotations:
          summary: Less of the tensor cores' work is for real tokens
          description: >-
            The fill of {{ $labels.workload }} is {{ $value | humanizePercentage }} below its past at this load.
          runbook: docs/runbooks.md#hopperfillregression

      - alert: HopperStallRegression
        expr: |
          last_over_time(workload:hopper_view_regression:ratio{view="stall"}[5m]) # set: regression_hold
          > 0.1 # set: stall_rise
        for: 15m # set: regression_for
        labels: {severity: warning}
        annotations:
          summary: Warps stall more than they used to
          description: >-
            {{ $labels.reason }} stalls of {{ $labels.workload }} take a further
            {{ $value | humanizePercentage }} of warp-cycles, against its past at this load.
          runbook: docs/runbooks.md#hopperstallregression

      - alert: HopperWaveRegression
        expr: |
          last_over_time(workload:hopper_view_regression:ratio{view="wave_efficiency"}[5m]) # set: regression_hold
          > 0.15 # set: wave_drop
        for: 15m # set: regression_for
        labels: {severity: warning}
        annotations:
          summary: Kernels leave more of their last wave empty
          description: >-
            The wave efficiency of {{ $labels.workload }} is {{ $value | humanizePercentage }} below its past at this load.
          runbook: docs/runbooks.md#hopperwaveregression

      # A regression stays out of the past that it is judged against, from the moment it is pending.
      - record: workload:hopper_view_history:ratio
        expr: |
          avg without (pod) (pod:hopper_view:ratio)
          unless on (namespace, workload, view, reason) ALERTS{alertname=~"Hopper.+Regression"}

      # Rejected draft tokens look like padding, so speculative decoding is left out.
      - alert: HopperGraphPadding
        expr: |
          avg by (namespace, workload) (
            pod:hopper_real_rows:ratio unless on (namespace, pod) label_replace(label_join(
              vllm:spec_decode_num_draft_tokens_total > 0 or sglang:spec_accept_length > 1,
              "pod", ";", "pod", "node", "instance"), "pod", "$1", "pod", ";*([^;]+?)(?::[0-9]+)?(?:;.*)?")
          )
          < 0.5 # set: padding_real_rows
        for: 15m # set: padding_for
        labels: {severity: warning}
        annotations:
          summary: Decode steps are mostly CUDA-graph padding
          description: >-
            {{ $value | humanizePercentage }} of the rows that {{ $labels.workload }} launches are real.
          runbook: docs/runbooks.md#hoppergraphpadding

      # Without a kubelet, a GPU counts as allocated when something holds its memory.
      - alert: HopperAllocatedButIdle
        expr: |
          count by (namespace, workload, pod) (
            (
              gpu_pod:hopper_holder:info{namespace!=""}
              or gpu_pod:hopper_holder:info and on (instance, uuid, gpu_instance)
                hopper_memory_used_bytes / hopper_memory_total_bytes > 0.05 # set: idle_memory
            )
            and on (instance, uuid, gpu_instance) gpu:hopper_busy:ratio < 0.01 # set: idle_busy
          )
        for: 1h # set: idle_for
        labels: {severity: info}
        annotations:
          summary: GPUs are held and not used
          description: "{{ $labels.pod }} leaves {{ $value }} of its devices idle."
          runbook: docs/runbooks.md#hopperallocatedbutidle

      # The other ranks wait for a slow one inside their collectives, so it spends the least time
      # there. The value is the others' mean share less this rank's.
      - alert: HopperStragglerRank
        expr: |
          (
            sum by (namespace, pod) (gpu_pod:hopper_collective:ratio)
            - on (namespace, pod) group_right gpu_pod:hopper_collective:ratio
          )
          / on (namespace, pod) group_left () (count by (namespace, pod) (gpu_pod:hopper_collective:ratio) - 1 > 0)
          - gpu_pod:hopper_collective:ratio
          > 0.15 # set: straggler_gap
        for: 15m # set: straggler_for
        labels: {severity: warning}
        annotations:
          summary: One GPU holds up the other ranks
          description: >-
            The other GPUs of {{ $labels.pod }} spend a further {{ $value | humanizePercentage }} of kernel time
            in collectives, against GPU {{ $labels.gpu }} on {{ $labels.instance }}.
          runbook: docs/runbooks.md#hopperstragglerrank
