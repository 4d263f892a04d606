# Each workload against its own past at similar load, and the waste that needs no past to judge.
#
# A line that ends in `# set: NAME` holds that setting as its last number or duration. Edit it, run
# `deploy/rules/configure FOLDER NAME=VALUE...`, or set prometheusRule.thresholds.NAME in the chart.
# docs/monitoring.md lists the settings and the recorded series.
groups:
  - name: hopper-efficiency
    interval: 1m # set: interval
    rules:
      # Load is rows per step: the real ones, else those launched. With neither, it is the tensor pipe's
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

      # An exporter that serves tensor_fill_known gives a fill to attention and experts, and no wave
      # efficiency to kernels of unknown work. The label keeps its baselines apart from those of an
      # exporter that does not, for as long as any of its samples are in the window.
      - record: pod:hopper_definition:info
        expr: |
          label_replace(
            group by (namespace, workload, pod) (
              gpu_pod:hopper_holder:info and on (instance, uuid, gpu_instance)
              last_over_time(hopper_tensor_fill_known_denominator_seconds_total[10m]) # set: window
            ),
            "definition", "tensor_kernels", "", "")
          or ignoring (definition) group by (namespace, workload, pod) (gpu_pod:hopper_holder:info)

      - record: pod:hopper_view:ratio
        labels: {view: fill}
        expr: |
          (pod:hopper_token_fill:ratio or pod:hopper_fragment_fill:ratio)
          * on (namespace, workload, pod) group_right pod:hopper_load:class
          * on (namespace, workload, pod) group_left (definition) pod:hopper_definition:info

      - record: pod:hopper_view:ratio
        labels: {view: wave_efficiency}
        expr: |
          pod:hopper_wave_efficiency:ratio * on (namespace, workload, pod) group_right pod:hopper_load:class
          * on (namespace, workload, pod) group_left (definition) pod:hopper_definition:info

      - record: pod:hopper_view:ratio
        labels: {view: stall}
        expr: |
          pod:hopper_warp_stall:ratio * on (namespace, workload, pod) group_left (basis, load)
          count_values without () ("load", pod:hopper_load:octave)

      # The roles' shares of a step move with the context's length, and the whole's fill with them, so
      # each role is judged alone. Attention and the output head do no work for padding.
      - record: pod:hopper_decode:value
        labels: {view: fill}
        expr: |
          (
            pod:hopper_role_fill:ratio{role!~"attention|lm_head|other"}
              * on (namespace, workload, pod) group_left () pod:hopper_real_rows:ratio
            or pod:hopper_role_fill:ratio{role!="other"}
          )
          * on (namespace, workload, pod) group_left (basis, load) pod:hopper_load:class

      # A step's time is compared on one model of GPU only.
      - record: pod:hopper_step_class:info
        expr: |
          pod:hopper_load:class{basis!="tensor"} * on (namespace, workload, pod) group_left (model)
          topk by (namespace, workload, pod) (1, group by (namespace, workload, pod, model) (
            gpu_pod:hopper_holder:info * on (instance, uuid, gpu_instance) group_left (model)
            topk by (instance, uuid, gpu_instance) (1, hopper_gpu_info)
          ))

      # Where the probe times no steps, the engine's rate of steps stands in. That gives a step's time
      # only while the engine never waits for a request, and prompts take little of its time.
      - record: pod:hopper_decode:value
        labels: {view: step}
        expr: |
          label_replace(
            pod:hopper_step:seconds{phase="decode"} * on (namespace, workload, pod) group_right pod:hopper_step_class:info,
            "clock", "probe", "", "")
          or ignoring (clock) label_replace(
            pod:hopper_step_class:info / on (namespace, pod) group_left () (
              quantile_over_time(0.5, pod:hopper_engine_steps:irate[10m]) # set: window
              and 0 < min_over_time(pod:hopper_engine_steps:irate[10m]) # set: window
              and pod:hopper_engine_tokens:rate > 4 * pod:hopper_engine_steps:rate
              unless 0 == min_over_time(pod:hopper_engine_running:requests[10m]) # set: window
              unless pod:hopper_engine_prompt_tokens:rate > 2 * pod:hopper_engine_tokens:rate
            ),
            "clock", "engine", "", "")

      # No alert is on these. They say which role took the time.
      - record: pod:hopper_decode:value
        labels: {view: role_step}
        expr: |
          pod:hopper_role_step:seconds
          * on (namespace, workload, pod) group_left (basis, load, model) pod:hopper_step_class:info

      - record: pod:hopper_judged:value
        expr: pod:hopper_decode:value or on (namespace, workload, pod, view) pod:hopper_view:ratio

      # What the workload's pods usually got at the load that this pod has now.
      - record: pod:hopper_view_baseline:ratio
        expr: |
          group without () (pod:hopper_view:ratio) * ignoring (pod) group_left () (
            quantile_over_time(0.5, workload:hopper_view_history:ratio[1d]) # set: baseline
            and count_over_time(workload:hopper_view_history:ratio[1d]) # set: baseline
              >= 30 # set: baseline_samples
          )

      - record: pod:hopper_judged_baseline:value
        expr: |
          pod:hopper_view_baseline:ratio and pod:hopper_judged:value
          or group without () (pod:hopper_decode:value) * ignoring (pod) group_left () (
            quantile_over_time(0.5, workload:hopper_decode_history:value[1d]) # set: baseline
            and count_over_time(workload:hopper_decode_history:value[1d]) # set: baseline
              >= 30 # set: baseline_samples
          )

      # A regression can push the load to a class that has no past. There, the past at any load stands in.
      - record: pod:hopper_before:value
        expr: |
          pod:hopper_judged_baseline:value
          or group without () (pod:hopper_judged:value) * ignoring (pod, load) group_left () (
            quantile_over_time(0.5, workload:hopper_any_load_history:value[1d]) # set: baseline
            and count_over_time(workload:hopper_any_load_history:value[1d]) # set: baseline
              >= 30 # set: baseline_samples
          )

      - record: pod:hopper_load_growth:ratio
        expr: |
          pod:hopper_load:level / ignoring (pod) group_left ()
          quantile_over_time(0.5, workload:hopper_load_history:level[1d]) # set: baseline

      # Above 0 is worse: a fall or a slowdown as a share of the baseline, and for stalls a rise in points.
      # The last two terms judge a class that has no past, by what load alone cannot explain. Fewer rows
      # lower fill in proportion at most, and the step to a larger tile leaves at least 0.3 of it. More
      # traffic makes more tokens a second, while a slower step only keeps more requests waiting on it.
      - record: pod:hopper_change:ratio
        expr: |
          1 - pod:hopper_judged:value{view=~"fill|wave_efficiency"} / (pod:hopper_judged_baseline:value > 0)
          or pod:hopper_judged:value{view="stall"} - pod:hopper_judged_baseline:value
          or pod:hopper_judged:value{view="step"} / (pod:hopper_judged_baseline:value > 0) - 1
          or (
            1 - pod:hopper_judged:value{view="fill"} / (pod:hopper_before:value > 0)
            / on (namespace, workload, pod) group_left () clamp_max(pod:hopper_load_growth:ratio, 0.3)
          ) > 0
          or (
            pod:hopper_judged:value{view="step"} / (pod:hopper_before:value > 0)
            > on (namespace, workload, pod) group_left () pod:hopper_load_growth:ratio / 1.1
          ) - 1

      # Each pod counts with its worst role. This names no pod and no load, so neither a rollout nor a
      # change in traffic restarts an alert.
      - record: workload:hopper_view_regression:ratio
        expr: |
          avg without (pod) (max by (namespace, workload, pod, view, reason) (pod:hopper_change:ratio))

      # A mean hides one bad canary, so a pod that is well above it is judged alone, until the whole
      # workload's alert fires.
      - record: pod:hopper_view_outlier:ratio
        expr: |
          max by (namespace, workload, pod, view, reason) (pod:hopper_change:ratio) > 0
          > ignoring (pod) group_left () 1.25 * workload:hopper_view_regression:ratio
          unless on (namespace, workload, view, reason)
            ALERTS{alertname=~"Hopper.+Regression", alertstate="firing", pod=""}

      # The last value stands through a restart, or a short visit to a load that has no past. A sudden
      # change in load can look bad for one window, so keep window + regression_hold <= regression_for.
      - alert: HopperFillRegression
        expr: |
          (
            last_over_time(workload:hopper_view_regression:ratio{view="fill"}[5m]) # set: regression_hold
            or last_over_time(pod:hopper_view_outlier:ratio{view="fill"}[5m]) # set: regression_hold
          )
          > 0.2 # set: fill_drop
        for: 15m # set: regression_for
        labels: {severity: warning}
        annotations:
          summary: Less of the tensor cores' work is for real tokens
          description: >-
            The fill of {{ or $labels.pod $labels.workload }} is {{ $value | humanizePercentage }} below its past at this load.
            {{- range printf "topk(1, pod:hopper_change:ratio{namespace=%q,workload=%q,pod=~%q,view=%q,reason=%q})"
            $labels.namespace $labels.workload (or $labels.pod ".+") $labels.view $labels.reason | query }}
            {{- $of := printf "{namespace=%q,workload=%q,pod=%q,view=%q,reason=%q,role=%q}"
            .Labels.namespace .Labels.workload .Labels.pod .Labels.view .Labels.reason .Labels.role }}
            In {{ .Labels.pod }}, {{ or .Labels.role "it" }} went
            from {{ range print "pod:hopper_before:value" $of | query }}{{ humanizePercentage .Value }}{{ end }}
            to {{ range print "pod:hopper_judged:value" $of | query }}{{ humanizePercentage .Value }}{{ end }}.{{ end }}
          runbook: docs/runbooks.md#hopperfillregression

      - alert: HopperStepRegression
        expr: |
          (
            last_over_time(workload:hopper_view_regression:ratio{view="step"}[5m]) # set: regression_hold
            or last_over_time(pod:hopper_view_outlier:ratio{view="step"}[5m]) # set: regression_hold
          )
          > 0.2 # set: step_rise
        for: 15m # set: regression_for
        labels: {severity: warning}
        annotations:
          summary: Decode steps take longer than they used to
          description: >-
            The decode steps of {{ or $labels.pod $labels.workload }} take {{ $value | humanizePercentage }} longer
            than in its past at this load.
            {{- range printf "topk(1, pod:hopper_change:ratio{namespace=%q,workload=%q,pod=~%q,view=%q,reason=%q})"
            $labels.namespace $labels.workload (or $labels.pod ".+") $labels.view $labels.reason | query }}
            {{- $of := printf "{namespace=%q,workload=%q,pod=%q,view=%q,reason=%q,role=%q}"
            .Labels.namespace .Labels.workload .Labels.pod .Labels.view .Labels.reason .Labels.role }}
            In {{ .Labels.pod }}, they went
            from {{ range print "pod:hopper_before:value" $of | query }}{{ humanizeDuration .Value }}{{ end }}
            to {{ range print "pod:hopper_judged:value" $of | query }}{{ humanizeDuration .Value }}{{ end }}.
            {{- $roles := printf "{namespace=%q,workload=%q,pod=%q,view='role_step'}"
            .Labels.namespace .Labels.workload .Labels.pod }}
            {{- range printf "topk(1, pod:hopper_judged:value%s - pod:hopper_before:value > 0)" $roles | query }}
            The role that grew most is {{ .Labels.role }}, by {{ humanizeDuration .Value }}.{{ end }}{{ end }}
          runbook: docs/runbooks.md#hopperstepregression

      - alert: HopperStallRegression
        expr: |
          (
            last_over_time(workload:hopper_view_regression:ratio{view="stall"}[5m]) # set: regression_hold
            or last_over_time(pod:hopper_view_outlier:ratio{view="stall"}[5m]) # set: regression_hold
          )
          > 0.1 # set: stall_rise
        for: 15m # set: regression_for
        labels: {severity: warning}
        annotations:
          summary: Warps stall more than they used to
          description: >-
            {{ $labels.reason }} stalls of {{ or $labels.pod $labels.workload }} take a further
            {{ $value | humanizePercentage }} of warp-cycles, against its past at this load.
            {{- range printf "topk(1, pod:hopper_change:ratio{namespace=%q,workload=%q,pod=~%q,view=%q,reason=%q})"
            $labels.namespace $labels.workload (or $labels.pod ".+") $labels.view $labels.reason | query }}
            {{- $of := printf "{namespace=%q,workload=%q,pod=%q,view=%q,reason=%q,role=%q}"
            .Labels.namespace .Labels.workload .Labels.pod .Labels.view .Labels.reason .Labels.role }}
            In {{ .Labels.pod }}, {{ or .Labels.role "it" }} went
            from {{ range print "pod:hopper_before:value" $of | query }}{{ humanizePercentage .Value }}{{ end }}
            to {{ range print "pod:hopper_judged:value" $of | query }}{{ humanizePercentage .Value }}{{ end }}.{{ end }}
          runbook: docs/runbooks.md#hopperstallregression

      - alert: HopperWaveRegression
        expr: |
          (
            last_over_time(workload:hopper_view_regression:ratio{view="wave_efficiency"}[5m]) # set: regression_hold
            or last_over_time(pod:hopper_view_outlier:ratio{view="wave_efficiency"}[5m]) # set: regression_hold
          )
          > 0.15 # set: wave_drop
        for: 15m # set: regression_for
        labels: {severity: warning}
        annotations:
          summary: Kernels leave more of their last wave empty
          description: >-
            The wave efficiency of {{ or $labels.pod $labels.workload }} is {{ $value | humanizePercentage }} below
            its past at this load.
            {{- range printf "topk(1, pod:hopper_change:ratio{namespace=%q,workload=%q,pod=~%q,view=%q,reason=%q})"
            $labels.namespace $labels.workload (or $labels.pod ".+") $labels.view $labels.reason | query }}
            {{- $of := printf "{namespace=%q,workload=%q,pod=%q,view=%q,reason=%q,role=%q}"
            .Labels.namespace .Labels.workload .Labels.pod .Labels.view .Labels.reason .Labels.role }}
            In {{ .Labels.pod }}, {{ or .Labels.role "it" }} went
            from {{ range print "pod:hopper_before:value" $of | query }}{{ humanizePercentage .Value }}{{ end }}
            to {{ range print "pod:hopper_judged:value" $of | query }}{{ humanizePercentage .Value }}{{ end }}.{{ end }}
          runbook: docs/runbooks.md#hopperwaveregression

      # A regression stays out of the past that it is judged against, from the moment it is pending.
      - record: workload:hopper_view_history:ratio
        expr: |
          avg without (pod) (
            pod:hopper_view:ratio
            unless on (namespace, workload, pod, view, reason) ALERTS{alertname=~"Hopper.+Regression"}
          )
          unless on (namespace, workload, view, reason) ALERTS{alertname=~"Hopper.+Regression", pod=""}

      - record: workload:hopper_decode_history:value
        expr: |
          avg without (pod) (
            pod:hopper_decode:value{view="fill"} unless on (namespace, workload, pod) ALERTS{alertname="HopperFillRegression"}
              unless on (namespace, workload) ALERTS{alertname="HopperFillRegression", pod=""}
            or pod:hopper_decode:value{view!="fill"} unless on (namespace, workload, pod) ALERTS{alertname="HopperStepRegression"}
              unless on (namespace, workload) ALERTS{alertname="HopperStepRegression", pod=""}
          )

      - record: workload:hopper_any_load_history:value
        expr: avg without (load) (workload:hopper_view_history:ratio{view="fill"} or workload:hopper_decode_history:value)

      - record: workload:hopper_load_history:level
        expr: |
          avg without (pod) (pod:hopper_load:level)
          unless on (namespace, workload) ALERTS{alertname=~"Hopper(Fill|Step)Regression", pod=""}

      - record: workload:hopper_probed:pods
        expr: count by (namespace, workload) (group by (namespace, workload, pod) (pod:hopper_traced:rate > 0))

      # Without the probe's data the alerts above fall silent, which must not pass for good news.
      - alert: HopperProbeSilent
        expr: |
          group by (namespace, workload, pod) (
            gpu_pod:hopper_sole_holder:info
            and on (instance, uuid, gpu_instance) gpu:hopper_busy:ratio > 0.1 # set: silent_busy
          )
          unless on (namespace, workload, pod) pod:hopper_traced:rate > 0
          and on (namespace, workload) last_over_time(workload:hopper_probed:pods[1d]) # set: baseline
        for: 10m # set: stale_for
        labels: {severity: warning}
        annotations:
          summary: A workload's probe has stopped giving data
          description: >-
            {{ $labels.pod }} runs kernels and no probe reports them, though {{ $labels.workload }} had one lately.
          runbook: docs/runbooks.md#hopperprobesilent

      # A stall is short beside the window, so this looks at the last two scrapes alone.
      - alert: HopperEngineStalled
        expr: |
          (pod:hopper_engine_running:requests > 0) * on (namespace, pod) group_right group by (namespace, workload, pod) (
            max by (namespace, workload, pod) (
              gpu_pod:hopper_holder:info * on (instance, uuid, gpu_instance) group_left () (
                irate(hopper_gpu_utilization_numerator_seconds_total[10m]) # set: window
                / (0 < irate(hopper_gpu_utilization_denominator_seconds_total[10m])) # set: window
                or
                irate(hopper_sm_active_numerator_seconds_total[10m]) # set: window
                / (0 < irate(hopper_sm_active_denominator_seconds_total[10m])) # set: window
              )
            )
            < 0.01 # set: idle_busy
          )
        for: 2m # set: stalled_for
        labels: {severity: warning}
        annotations:
          summary: An engine has requests running, and its GPUs are idle
          description: "{{ $labels.pod }} has {{ $value }} requests running, and launches next to no kernels."
          runbook: docs/runbooks.md#hopperenginestalled

      # Rejected draft tokens look like padding, so speculative decoding is left out.
      - alert: HopperGraphPadding
        expr: |
          avg by (namespace, workload) (
            pod:hopper_real_rows:ratio unless on (namespace, pod) label_replace(label_join(
              vllm:spec_decode_num_draft_tokens_total > 0 or ray_vllm_spec_decode_num_draft_tokens_total > 0
              or ray_vllm:spec_decode_num_draft_tokens_total > 0 or sglang:spec_accept_length > 1,
              "pod", ";", "pod", "node", "instance"), "pod", "$1", "pod", ";*([^;]+?)(?::[0-9]+)?(?:;.*)?")
          )
          < 0.5 # set: padding_real_rows
        for: 15m # set: padding_for
        labels: {severity: warning}
        annotations:
          summary: Decode steps are mostly CUDA-graph padding
          description: >-
            {{ $value | humanizePercentage }} of the rows that {{ $labels.workload }} launches are real.
            {{- range printf "bottomk(1, pod:hopper_real_rows:ratio{namespace=%q,workload=%q})"
            $labels.namespace $labels.workload | query }}
            In {{ .Labels.pod }}, {{ humanizePercentage .Value }} are.{{ end }}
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
