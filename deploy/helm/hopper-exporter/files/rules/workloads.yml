# Who uses each GPU, and what each pod gets from it. The other files build on these series.
#
# A line that ends in `# set: NAME` holds that setting as its last number or duration. Edit it, run
# `deploy/rules/configure FOLDER NAME=VALUE...`, or set prometheusRule.thresholds.NAME in the chart.
# docs/monitoring.md lists the settings and the recorded series.
groups:
  - name: hopper-workloads
    interval: 1m # set: interval
    rules:
      # 1 for each pod on each device, however many of its containers hold it. Where no kubelet is
      # read, the host stands in for the pod, and for the workload unless the target has that label.
      # Each regular expression takes the first name that is not empty, without a port.
      - record: gpu_pod:hopper_holder:info
        expr: |
          group by (instance, gpu, uuid, gpu_instance, namespace, workload, pod) (hopper_gpu_pod_info)
          or
          group by (instance, gpu, uuid, gpu_instance, workload, pod) (
            label_replace(label_join(label_replace(label_join(
              (hopper_gpu_info{gpu_instance!=""} or on (instance, uuid) hopper_gpu_info)
                unless on (instance) hopper_gpu_pod_info
                unless on (instance) hopper_source_state{source="kubelet", state!="absent"},
              "pod", ";", "node", "instance"), "pod", "$1", "pod", ";*([^;]+?)(?::[0-9]+)?(?:;.*)?"),
              "workload", ";", "workload", "pod"), "workload", "$1", "workload", ";*([^;]+).*")
          )

      # In GPUs. A MIG instance counts as its part of the GPU's memory, or else as an equal part.
      - record: gpu:hopper_size:gpus
        expr: |
          group by (instance, uuid, gpu_instance) (hopper_gpu_info{gpu_instance=""})
          or
          max by (instance, uuid, gpu_instance) (hopper_memory_total_bytes{gpu_instance!=""})
            / on (instance, uuid) group_left max by (instance, uuid) (hopper_memory_total_bytes{gpu_instance=""})
          or
          group by (instance, uuid, gpu_instance) (hopper_gpu_info{gpu_instance!=""})
            / on (instance, uuid) group_left count by (instance, uuid) (hopper_gpu_info{gpu_instance!=""})

      # The pods that share a device are charged equal parts of it.
      - record: gpu_pod:hopper_allocated:gpus
        expr: |
          gpu_pod:hopper_holder:info * on (instance, uuid, gpu_instance) group_left ()
          (gpu:hopper_size:gpus / count by (instance, uuid, gpu_instance) (gpu_pod:hopper_holder:info))

      # Only where a device has one holder do its own series speak for that pod.
      - record: gpu_pod:hopper_sole_holder:info
        expr: |
          gpu_pod:hopper_holder:info
          and on (instance, uuid, gpu_instance) count by (instance, uuid, gpu_instance) (gpu_pod:hopper_holder:info) == 1

      # MIG instances have no nvidia-smi number.
      - record: gpu:hopper_busy:ratio
        expr: |
          max by (instance, uuid, gpu_instance) (
            rate(hopper_gpu_utilization_numerator_seconds_total[10m]) # set: window
            / (0 < rate(hopper_gpu_utilization_denominator_seconds_total[10m])) # set: window
            or
            rate(hopper_sm_active_numerator_seconds_total[10m]) # set: window
            / (0 < rate(hopper_sm_active_denominator_seconds_total[10m])) # set: window
          )

      - record: gpu:hopper_ceiling:ratio
        labels: {ceiling: tensor}
        expr: |
          max by (instance, uuid, gpu_instance) (
            rate(hopper_tensor_active_numerator_seconds_total[10m]) # set: window
            / (0 < rate(hopper_tensor_active_denominator_seconds_total[10m])) # set: window
          )

      - record: gpu:hopper_ceiling:ratio
        labels: {ceiling: dram}
        expr: |
          max by (instance, uuid, gpu_instance) (
            rate(hopper_dram_bandwidth_numerator_seconds_total[10m]) # set: window
            / (0 < rate(hopper_dram_bandwidth_denominator_seconds_total[10m])) # set: window
          )

      # What is left under the nearer of the two ceilings.
      - record: gpu_pod:hopper_lost:gpus
        expr: |
          gpu_pod:hopper_allocated:gpus * on (instance, uuid, gpu_instance) group_left ()
          (1 - max without (ceiling) (gpu:hopper_ceiling:ratio))

      - record: gpu_pod:hopper_idle:gpus
        expr: |
          gpu_pod:hopper_allocated:gpus * on (instance, uuid, gpu_instance) group_left ()
          (1 - gpu:hopper_busy:ratio)

      - record: gpu_pod:hopper_power:watts
        expr: |
          gpu_pod:hopper_allocated:gpus * on (instance, uuid) group_left max by (instance, uuid) (
            avg_over_time(hopper_power_watts{gpu_instance=""}[10m]) # set: window
          )

      # The probe's counters under one name, so that the rules below need not ask whether there are
      # pods. `part` is the counter's name without its prefix and suffix.
      - record: pod:hopper_traced:rate
        labels: {part: steps}
        expr: |
          sum by (namespace, workload, pod) (
            rate(hopper_pod_steps_total[10m]) # set: window
              and on (namespace, workload, pod) gpu_pod:hopper_holder:info
            or gpu_pod:hopper_holder:info{namespace=""} * on (instance, uuid, gpu_instance) group_left
              rate(hopper_step_rows_count[10m]) # set: window
          )

      - record: pod:hopper_traced:rate
        labels: {part: step_rows}
        expr: |
          sum by (namespace, workload, pod) (
            rate(hopper_pod_step_rows_total[10m]) # set: window
              and on (namespace, workload, pod) gpu_pod:hopper_holder:info
            or gpu_pod:hopper_holder:info{namespace=""} * on (instance, uuid, gpu_instance) group_left
              rate(hopper_step_rows_sum[10m]) # set: window
          )

      - record: pod:hopper_traced:rate
        labels: {part: decode_steps}
        expr: |
          sum by (namespace, workload, pod) (
            rate(hopper_pod_decode_steps_total[10m]) # set: window
              and on (namespace, workload, pod) gpu_pod:hopper_holder:info
            or gpu_pod:hopper_holder:info{namespace=""} * on (instance, uuid, gpu_instance) group_left
              rate(hopper_decode_steps_total[10m]) # set: window
          )

      - record: pod:hopper_traced:rate
        labels: {part: decode_rows}
        expr: |
          sum by (namespace, workload, pod) (
            rate(hopper_pod_decode_rows_total[10m]) # set: window
              and on (namespace, workload, pod) gpu_pod:hopper_holder:info
            or gpu_pod:hopper_holder:info{namespace=""} * on (instance, uuid, gpu_instance) group_left
              rate(hopper_decode_rows_total[10m]) # set: window
          )

      - record: pod:hopper_traced:rate
        labels: {part: fragment_fill_numerator}
        expr: |
          sum by (namespace, workload, pod) (
            rate(hopper_pod_fragment_fill_numerator_seconds_total[10m]) # set: window
              and on (namespace, workload, pod) gpu_pod:hopper_holder:info
            or gpu_pod:hopper_holder:info{namespace=""} * on (instance, uuid, gpu_instance) group_left
              rate(hopper_fragment_fill_numerator_seconds_total[10m]) # set: window
          )

      - record: pod:hopper_traced:rate
        labels: {part: fragment_fill_denominator}
        expr: |
          sum by (namespace, workload, pod) (
            rate(hopper_pod_fragment_fill_denominator_seconds_total[10m]) # set: window
              and on (namespace, workload, pod) gpu_pod:hopper_holder:info
            or gpu_pod:hopper_holder:info{namespace=""} * on (instance, uuid, gpu_instance) group_left
              rate(hopper_fragment_fill_denominator_seconds_total[10m]) # set: window
          )

      - record: pod:hopper_traced:rate
        labels: {part: wave_efficiency_numerator}
        expr: |
          sum by (namespace, workload, pod) (
            rate(hopper_pod_wave_efficiency_numerator_seconds_total[10m]) # set: window
              and on (namespace, workload, pod) gpu_pod:hopper_holder:info
            or gpu_pod:hopper_holder:info{namespace=""} * on (instance, uuid, gpu_instance) group_left
              rate(hopper_wave_efficiency_numerator_seconds_total[10m]) # set: window
          )

      - record: pod:hopper_traced:rate
        labels: {part: wave_efficiency_denominator}
        expr: |
          sum by (namespace, workload, pod) (
            rate(hopper_pod_wave_efficiency_denominator_seconds_total[10m]) # set: window
              and on (namespace, workload, pod) gpu_pod:hopper_holder:info
            or gpu_pod:hopper_holder:info{namespace=""} * on (instance, uuid, gpu_instance) group_left
              rate(hopper_wave_efficiency_denominator_seconds_total[10m]) # set: window
          )

      - record: pod:hopper_traced:rate
        labels: {part: kernel_seconds}
        expr: |
          sum by (namespace, workload, pod) (
            rate(hopper_pod_kernel_seconds_total[10m]) # set: window
              and on (namespace, workload, pod) gpu_pod:hopper_holder:info
            or gpu_pod:hopper_holder:info{namespace=""} * on (instance, uuid, gpu_instance) group_left
              rate(hopper_kernel_seconds_total[10m]) # set: window
          )

      # The same for each phase. Each sum has its own count of steps, since a step can lack any of them.
      - record: pod:hopper_phase:rate
        labels: {part: seconds}
        expr: |
          sum by (namespace, workload, pod, phase) (
            rate(hopper_pod_phase_seconds_total[10m]) # set: window
              and on (namespace, workload, pod) gpu_pod:hopper_holder:info
            or gpu_pod:hopper_holder:info{namespace=""} * on (instance, uuid, gpu_instance) group_right (workload, pod)
              rate(hopper_phase_seconds_total[10m]) # set: window
          )

      - record: pod:hopper_phase:rate
        labels: {part: step_seconds}
        expr: |
          sum by (namespace, workload, pod, phase) (
            rate(hopper_pod_phase_step_seconds_total[10m]) # set: window
              and on (namespace, workload, pod) gpu_pod:hopper_holder:info
            or gpu_pod:hopper_holder:info{namespace=""} * on (instance, uuid, gpu_instance) group_right (workload, pod)
              rate(hopper_phase_step_seconds_total[10m]) # set: window
          )

      - record: pod:hopper_phase:rate
        labels: {part: step_seconds_steps}
        expr: |
          sum by (namespace, workload, pod, phase) (
            rate(hopper_pod_phase_step_seconds_steps_total[10m]) # set: window
              and on (namespace, workload, pod) gpu_pod:hopper_holder:info
            or gpu_pod:hopper_holder:info{namespace=""} * on (instance, uuid, gpu_instance) group_right (workload, pod)
              rate(hopper_phase_step_seconds_steps_total[10m]) # set: window
          )

      - record: pod:hopper_phase:rate
        labels: {part: rows}
        expr: |
          sum by (namespace, workload, pod, phase) (
            rate(hopper_pod_phase_rows_total[10m]) # set: window
              and on (namespace, workload, pod) gpu_pod:hopper_holder:info
            or gpu_pod:hopper_holder:info{namespace=""} * on (instance, uuid, gpu_instance) group_right (workload, pod)
              rate(hopper_phase_rows_total[10m]) # set: window
          )

      - record: pod:hopper_phase:rate
        labels: {part: rows_steps}
        expr: |
          sum by (namespace, workload, pod, phase) (
            rate(hopper_pod_phase_rows_steps_total[10m]) # set: window
              and on (namespace, workload, pod) gpu_pod:hopper_holder:info
            or gpu_pod:hopper_holder:info{namespace=""} * on (instance, uuid, gpu_instance) group_right (workload, pod)
              rate(hopper_phase_rows_steps_total[10m]) # set: window
          )

      - record: pod:hopper_phase:rate
        labels: {part: real_rows}
        expr: |
          sum by (namespace, workload, pod, phase) (
            rate(hopper_pod_phase_real_rows_total[10m]) # set: window
              and on (namespace, workload, pod) gpu_pod:hopper_holder:info
            or gpu_pod:hopper_holder:info{namespace=""} * on (instance, uuid, gpu_instance) group_right (workload, pod)
              rate(hopper_phase_real_rows_total[10m]) # set: window
          )

      - record: pod:hopper_phase:rate
        labels: {part: real_rows_steps}
        expr: |
          sum by (namespace, workload, pod, phase) (
            rate(hopper_pod_phase_real_rows_steps_total[10m]) # set: window
              and on (namespace, workload, pod) gpu_pod:hopper_holder:info
            or gpu_pod:hopper_holder:info{namespace=""} * on (instance, uuid, gpu_instance) group_right (workload, pod)
              rate(hopper_phase_real_rows_steps_total[10m]) # set: window
          )

      # Steps and rows from every step, which the CUPTI tracer does not give. As when traced, `steps` are those
      # whose rows are known. A pod's own counter has the others too, so it is cut to its device's share.
      - record: pod:hopper_counted:rate
        labels: {part: steps}
        expr: |
          sum by (namespace, workload, pod) (
            rate(hopper_pod_counted_steps_total[10m]) # set: window
              * on (instance, uuid, gpu_instance) group_left () max by (instance, uuid, gpu_instance) (
                rate(hopper_counted_step_rows_count[10m]) # set: window
                / (0 < rate(hopper_counted_steps_total[10m])) # set: window
              )
              and on (namespace, workload, pod) gpu_pod:hopper_holder:info
            or gpu_pod:hopper_holder:info{namespace=""} * on (instance, uuid, gpu_instance) group_left
              rate(hopper_counted_step_rows_count[10m]) # set: window
          )

      - record: pod:hopper_counted:rate
        labels: {part: step_rows}
        expr: |
          sum by (namespace, workload, pod) (
            rate(hopper_pod_counted_step_rows_total[10m]) # set: window
              and on (namespace, workload, pod) gpu_pod:hopper_holder:info
            or gpu_pod:hopper_holder:info{namespace=""} * on (instance, uuid, gpu_instance) group_left
              rate(hopper_counted_step_rows_sum[10m]) # set: window
          )

      - record: pod:hopper_counted:rate
        labels: {part: decode_steps}
        expr: |
          sum by (namespace, workload, pod) (
            rate(hopper_pod_counted_decode_steps_total[10m]) # set: window
              and on (namespace, workload, pod) gpu_pod:hopper_holder:info
            or gpu_pod:hopper_holder:info{namespace=""} * on (instance, uuid, gpu_instance) group_left
              rate(hopper_counted_decode_steps_total[10m]) # set: window
          )

      - record: pod:hopper_counted:rate
        labels: {part: decode_rows}
        expr: |
          sum by (namespace, workload, pod) (
            rate(hopper_pod_counted_decode_rows_total[10m]) # set: window
              and on (namespace, workload, pod) gpu_pod:hopper_holder:info
            or gpu_pod:hopper_holder:info{namespace=""} * on (instance, uuid, gpu_instance) group_left
              rate(hopper_counted_decode_rows_total[10m]) # set: window
          )

      # Each pod's counted steps, or else its traced ones. The two differ a thousandfold, so only the
      # quotient of two parts of one pod has a meaning.
      - record: pod:hopper_steps:rate
        expr: |
          pod:hopper_counted:rate and ignoring (part) (pod:hopper_counted:rate{part="step_rows"} > 0)
          or ignoring (part) pod:hopper_traced:rate{part=~"steps|step_rows|decode_steps|decode_rows"}

      # A mean over under half of the time that it stands for is absent.
      - record: pod:hopper_fragment_fill:ratio
        expr: |
          pod:hopper_traced:rate{part="fragment_fill_numerator"}
          / ignoring (part) (pod:hopper_traced:rate{part="fragment_fill_denominator"} > 0)
          unless on (namespace, workload, pod) sum by (namespace, workload, pod) (
            gpu_pod:hopper_holder:info * on (instance, uuid, gpu_instance) group_left () (
              2 * rate(hopper_tensor_fill_known_numerator_seconds_total[10m]) # set: window
              - rate(hopper_tensor_fill_known_denominator_seconds_total[10m]) # set: window
            )
          ) < 0

      - record: pod:hopper_wave_efficiency:ratio
        expr: |
          pod:hopper_traced:rate{part="wave_efficiency_numerator"}
          / ignoring (part) (pod:hopper_traced:rate{part="wave_efficiency_denominator"} > 0)
          unless ignoring (part) 2 * pod:hopper_traced:rate{part="wave_efficiency_denominator"}
            < ignoring (part) pod:hopper_traced:rate{part="kernel_seconds"}

      - record: pod:hopper_step:seconds
        expr: |
          pod:hopper_phase:rate{part="step_seconds"} / ignoring (part) (pod:hopper_phase:rate{part="step_seconds_steps"} > 0)

      - record: pod:hopper_phase_rows:mean
        expr: |
          pod:hopper_phase:rate{part="rows"} / ignoring (part) (pod:hopper_phase:rate{part="rows_steps"} > 0)

      - record: pod:hopper_phase_real_rows:mean
        expr: |
          pod:hopper_phase:rate{part="real_rows"} / ignoring (part) (pod:hopper_phase:rate{part="real_rows_steps"} > 0)

      - record: pod:hopper_role_seconds:rate
        expr: |
          sum by (namespace, workload, pod, role) (
            gpu_pod:hopper_sole_holder:info * on (instance, uuid, gpu_instance) group_right (namespace, workload, pod)
            rate(hopper_decode_role_kernel_seconds_total[10m]) # set: window
          )

      # A decode step's time by role. What the kernels leave of it has the role `gaps`.
      - record: pod:hopper_role_step:seconds
        expr: |
          pod:hopper_role_seconds:rate * on (namespace, workload, pod) group_left () (
            pod:hopper_step:seconds{phase="decode"} / on (namespace, workload, pod) (
              sum by (namespace, workload, pod) (
                gpu_pod:hopper_sole_holder:info * on (instance, uuid, gpu_instance) group_left ()
                rate(hopper_phase_seconds_total{phase="decode"}[10m]) # set: window
              ) > 0
            )
          )

      - record: pod:hopper_role_step:seconds
        labels: {role: gaps}
        expr: |
          clamp_min(
            pod:hopper_step:seconds{phase="decode"} - on (namespace, workload, pod)
            sum by (namespace, workload, pod) (pod:hopper_role_step:seconds{role!="gaps"}),
            0
          )

      - record: pod:hopper_role_fill:ratio
        expr: |
          sum by (namespace, workload, pod, role) (
            gpu_pod:hopper_sole_holder:info * on (instance, uuid, gpu_instance) group_right (namespace, workload, pod)
            rate(hopper_decode_role_fragment_fill_numerator_seconds_total[10m]) # set: window
          )
          / (
            sum by (namespace, workload, pod, role) (
              gpu_pod:hopper_sole_holder:info * on (instance, uuid, gpu_instance) group_right (namespace, workload, pod)
              rate(hopper_decode_role_fragment_fill_denominator_seconds_total[10m]) # set: window
            ) > pod:hopper_role_seconds:rate / 2
          )

      # Decode steps alone: one prefill more or less in a traced sample would move a mean of all
      # steps by tens of percent. Absent where most steps are not decode steps.
      - record: pod:hopper_launched_rows:mean
        expr: |
          pod:hopper_steps:rate{part="decode_rows"} / ignoring (part) (
            pod:hopper_steps:rate{part="decode_steps"} > ignoring (part) (pod:hopper_steps:rate{part="steps"} / 2)
          )

      # Every SGLang rank counts its passes, and one or all of them count tokens: max takes one
      # rank of each data-parallel replica. An engine with no pod label is named after its host.
      - record: pod:hopper_engine_tokens:rate
        expr: |
          sum by (namespace, pod) (label_replace(label_join(
            rate(vllm:generation_tokens_total[10m]) # set: window
            or rate(ray_vllm_generation_tokens_total[10m]) # set: window
            or rate(ray_vllm:generation_tokens_total[10m]) # set: window
            or max without (tp_rank, pp_rank, moe_ep_rank) (
              rate(sglang:realtime_tokens_total{mode="decode"}[10m]) # set: window
            ),
            "pod", ";", "pod", "node", "instance"), "pod", "$1", "pod", ";*([^;]+?)(?::[0-9]+)?(?:;.*)?"))

      - record: pod:hopper_engine_steps:rate
        expr: |
          sum by (namespace, pod) (label_replace(label_join(
            rate(vllm:iteration_tokens_total_count[10m]) # set: window
            or rate(ray_vllm_iteration_tokens_total_count[10m]) # set: window
            or rate(ray_vllm:iteration_tokens_total_count[10m]) # set: window
            or max without (tp_rank, pp_rank, moe_ep_rank) (
              rate(sglang:cuda_graph_passes_total{mode=~"decode_.*"}[10m]) # set: window
            ),
            "pod", ";", "pod", "node", "instance"), "pod", "$1", "pod", ";*([^;]+?)(?::[0-9]+)?(?:;.*)?"))

      - record: pod:hopper_engine_prompt_tokens:rate
        expr: |
          sum by (namespace, pod) (label_replace(label_join(
            rate(vllm:prompt_tokens_total[10m]) # set: window
            or rate(ray_vllm_prompt_tokens_total[10m]) # set: window
            or rate(ray_vllm:prompt_tokens_total[10m]) # set: window
            or max without (tp_rank, pp_rank, moe_ep_rank) (
              rate(sglang:realtime_tokens_total{mode="prefill_compute"}[10m]) # set: window
            ),
            "pod", ";", "pod", "node", "instance"), "pod", "$1", "pod", ";*([^;]+?)(?::[0-9]+)?(?:;.*)?"))

      # The steps of one data-parallel replica between the last two scrapes. Unlike a rate over the
      # window, this is right from an engine's first minute, and shows when it stops.
      - record: pod:hopper_engine_steps:irate
        expr: |
          avg by (namespace, pod) (label_replace(label_join(
            irate(vllm:iteration_tokens_total_count[10m]) # set: window
            or irate(ray_vllm_iteration_tokens_total_count[10m]) # set: window
            or irate(ray_vllm:iteration_tokens_total_count[10m]) # set: window
            or max without (tp_rank, pp_rank, moe_ep_rank) (sum without (mode) (
              irate(sglang:cuda_graph_passes_total{mode=~"decode_.*"}[10m]) # set: window
            )),
            "pod", ";", "pod", "node", "instance"), "pod", "$1", "pod", ";*([^;]+?)(?::[0-9]+)?(?:;.*)?"))

      - record: pod:hopper_engine_running:requests
        expr: |
          sum by (namespace, pod) (label_replace(label_join(
            vllm:num_requests_running or ray_vllm_num_requests_running or ray_vllm:num_requests_running
            or max without (tp_rank, pp_rank, moe_ep_rank) (sglang:num_running_reqs),
            "pod", ";", "pod", "node", "instance"), "pod", "$1", "pod", ";*([^;]+?)(?::[0-9]+)?(?:;.*)?"))

      - record: pod:hopper_engine_waiting:requests
        expr: |
          sum by (namespace, pod) (label_replace(label_join(
            vllm:num_requests_waiting or ray_vllm_num_requests_waiting or ray_vllm:num_requests_waiting
            or max without (tp_rank, pp_rank, moe_ep_rank) (sglang:num_queue_reqs),
            "pod", ";", "pod", "node", "instance"), "pod", "$1", "pod", ";*([^;]+?)(?::[0-9]+)?(?:;.*)?"))

      - record: pod:hopper_engine_kv_cache:ratio
        expr: |
          max by (namespace, pod) (label_replace(label_join(
            vllm:kv_cache_usage_perc or ray_vllm_kv_cache_usage_perc or ray_vllm:kv_cache_usage_perc
            or max without (tp_rank, pp_rank, moe_ep_rank) (sglang:token_usage),
            "pod", ";", "pod", "node", "instance"), "pod", "$1", "pod", ";*([^;]+?)(?::[0-9]+)?(?:;.*)?"))

      - record: pod:hopper_real_rows:mean
        expr: |
          max without (phase) (pod:hopper_phase_real_rows:mean{phase="decode"} > 0)
          or group by (namespace, workload, pod) (gpu_pod:hopper_holder:info) * on (namespace, pod) group_left ()
          ((pod:hopper_engine_tokens:rate > 0) / (pod:hopper_engine_steps:rate > 0))

      # The two means are not of quite the same steps, so their quotient can pass 1.
      - record: pod:hopper_real_rows:ratio
        expr: |
          clamp_max(
            max without (phase) (pod:hopper_phase_real_rows:mean{phase="decode"} / (pod:hopper_phase_rows:mean > 0) > 0)
            or pod:hopper_real_rows:mean / pod:hopper_launched_rows:mean,
            1
          )

      - record: pod:hopper_token_fill:ratio
        expr: pod:hopper_fragment_fill:ratio * pod:hopper_real_rows:ratio

      # Stalls are counted for a whole GPU, so a shared one says nothing about any one pod.
      - record: pod:hopper_warp_stall:ratio
        expr: |
          avg by (namespace, workload, pod, reason) (
            max by (instance, uuid, gpu_instance, reason) (
              rate(hopper_warp_stall_numerator_seconds_total[10m]) # set: window
              / (0 < rate(hopper_warp_stall_denominator_seconds_total[10m])) # set: window
            )
            * on (instance, uuid, gpu_instance) group_left (namespace, workload, pod)
            (gpu_pod:hopper_allocated:gpus == 1)
          )

      - record: gpu_pod:hopper_collective:ratio
        expr: |
          (gpu_pod:hopper_allocated:gpus == 1) * on (instance, uuid, gpu_instance) group_left () (
            sum by (instance, uuid, gpu_instance) (
              0 < rate(hopper_family_kernel_seconds_total{family=~"nccl|custom_all_reduce"}[10m]) # set: window
            )
            / sum by (instance, uuid, gpu_instance) (
              rate(hopper_kernel_seconds_total[10m]) # set: window
            )
          )

      # Every rank of a replica counts the same tokens, so ranks are never added up.
      - record: pod:hopper_probe_tokens:rate
        expr: |
          max by (namespace, workload, pod) (
            rate(hopper_pod_generated_tokens_total[10m]) # set: window
              and on (namespace, workload, pod) gpu_pod:hopper_holder:info
            or gpu_pod:hopper_holder:info{namespace=""} * on (instance, uuid, gpu_instance) group_left
              rate(hopper_generated_tokens_total[10m]) # set: window
          )

      # Generated tokens, each counted once. The probe is exact for a model on one device. With more
      # devices only the engine knows which are data-parallel, and it counts for its workers on other
      # nodes too. With no engine, devices that run collectives are taken as one replica, and a pod
      # that is named after another, as a LeaderWorkerSet's workers are, is left to its leader.
      - record: pod:hopper_tokens:rate
        expr: |
          (
            pod:hopper_probe_tokens:rate and count by (namespace, workload, pod) (gpu_pod:hopper_holder:info) == 1
            unless on (namespace, workload, pod) gpu_pod:hopper_collective:ratio
          )
          or group by (namespace, workload, pod) (gpu_pod:hopper_holder:info) * on (namespace, pod) group_left ()
            pod:hopper_engine_tokens:rate
          or (
            pod:hopper_probe_tokens:rate and on (namespace, workload, pod) gpu_pod:hopper_collective:ratio
            unless on (namespace, workload) (gpu_pod:hopper_holder:info and on (namespace, pod) pod:hopper_engine_tokens:rate)
            unless on (namespace, workload, pod) (
              label_replace(pod:hopper_probe_tokens:rate, "leader", "$1", "pod", "(.+)-[0-9]+")
              and on (namespace, workload, leader) label_replace(pod:hopper_probe_tokens:rate, "leader", "$1", "pod", "(.+)")
            )
          )

      # Sums by workload, so that a table over a day reads few series.
      - record: workload:hopper_allocated:gpus
        expr: sum by (namespace, workload) (gpu_pod:hopper_allocated:gpus)

      - record: workload:hopper_lost:gpus
        expr: sum by (namespace, workload) (gpu_pod:hopper_lost:gpus)

      - record: workload:hopper_idle:gpus
        expr: sum by (namespace, workload) (gpu_pod:hopper_idle:gpus)

      - record: workload:hopper_power:watts
        expr: sum by (namespace, workload) (gpu_pod:hopper_power:watts)

      - record: workload:hopper_tokens:rate
        expr: sum by (namespace, workload) (pod:hopper_tokens:rate)
