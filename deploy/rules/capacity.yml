# How many replicas each workload needs, and what its tokens cost. This file needs workloads.yml.
#
# A line that ends in `# set: NAME` holds that setting as its last number or duration. Edit it, run
# `deploy/rules/configure FOLDER NAME=VALUE...`, or set prometheusRule.thresholds.NAME in the chart.
# docs/monitoring.md lists the settings and the recorded series, and derives the model.
groups:
  - name: hopper-capacity
    interval: 1m # set: interval
    rules:
      # The part of a decode step that more rows would not lengthen. Attention, experts and collectives
      # are taken to grow in step with the rows, and so is the arithmetic, at half of the card's peak.
      - record: pod:hopper_fixed_step:seconds
        expr: |
          clamp_min(
            sum by (namespace, workload, pod) (pod:hopper_role_step:seconds{role!~"attention|moe|collective"})
            - 2 * pod:hopper_step:seconds{phase="decode"} * on (namespace, workload, pod) max by (namespace, workload, pod) (
              gpu_pod:hopper_sole_holder:info * on (instance, uuid, gpu_instance) group_left ()
              avg_over_time(hopper_phase_mfu_ratio{phase="decode"}[10m]) # set: window
            ),
            0
          )

      # The share of a pod's time that grows with its traffic: prefill, and the rest of each decode step.
      - record: pod:hopper_growing_time:ratio
        expr: |
          1 - pod:hopper_fixed_step:seconds / on (namespace, workload, pod) (pod:hopper_step:seconds{phase="decode"} > 0)
          * on (namespace, workload, pod) pod:hopper_phase:rate{part="seconds", phase="decode"}
          / on (namespace, workload, pod) sum by (namespace, workload, pod) (pod:hopper_phase:rate{part="seconds"})

      # The replicas that this pod's traffic needs under each bound. Where the fixed part alone misses
      # the target, no number of replicas would meet it, and the quotient is +Inf.
      - record: pod:hopper_needed:replicas
        labels: {bound: latency}
        expr: |
          pod:hopper_growing_time:ratio / clamp_min(
            1 - pod:hopper_fixed_step:seconds / 0.05 # set: token_seconds
            , 0
          )

      - record: pod:hopper_needed:replicas
        labels: {bound: kv_cache}
        expr: |
          pod:hopper_growing_time:ratio + (1 - pod:hopper_growing_time:ratio) * on (namespace, pod) group_left ()
          max_over_time(pod:hopper_engine_kv_cache:ratio[10m]) # set: window
          / 0.9 # set: kv_cache_limit

      # A replica at which requests queue can take no more.
      - record: pod:hopper_needed:replicas
        labels: {bound: queue}
        expr: |
          group without () (pod:hopper_growing_time:ratio) and on (namespace, pod)
          1 <= avg_over_time(pod:hopper_engine_waiting:requests[10m]) # set: window

      - record: workload:hopper_serving:replicas
        expr: count by (namespace, workload) (pod:hopper_tokens:rate)

      # An idle replica needs nothing, and one that cannot be judged is kept. A workload has no figure
      # unless some replica has both a latency and a KV cache.
      - record: workload:hopper_needed:replicas
        expr: |
          clamp_min(ceil(sum by (namespace, workload) (
            pod:hopper_tokens:rate == 0
            or (
              max without (bound) (pod:hopper_needed:replicas) and pod:hopper_tokens:rate
              and ignoring (bound) pod:hopper_needed:replicas{bound="kv_cache"}
            )
            or group without () (pod:hopper_tokens:rate)
          )), 1)
          and on (namespace, workload) pod:hopper_needed:replicas{bound="kv_cache"}

      - record: workload:hopper_spare:gpus
        expr: |
          workload:hopper_allocated:gpus * clamp_min(1 - workload:hopper_needed:replicas / workload:hopper_serving:replicas, 0)

      # A GPU with MIG instances counts by those instances.
      - record: gpu:hopper_unallocated:gpus
        expr: |
          gpu:hopper_size:gpus * on (instance, uuid, gpu_instance) group_left (gpu) (
            topk by (instance, uuid, gpu_instance) (1, hopper_gpu_info{gpu_instance!=""} or on (instance, uuid) hopper_gpu_info)
            and on (instance) hopper_source_state{source="kubelet", state="up"}
            unless on (instance, uuid, gpu_instance) gpu_pod:hopper_holder:info
          )

      # In the price's currency, an hour. With no price there is no cost.
      - record: workload:hopper_cost:per_hour
        expr: |
          0 < workload:hopper_allocated:gpus * 0 # set: gpu_hour_price
