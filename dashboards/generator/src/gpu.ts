import { dashboard } from "./dashboard";
import { bars, lines, names, stacked, table } from "./panels";
import { board, chosen, DEVICE, DEVICE_NAME, mean, of, over, pods, rate, view, WINDOW } from "./promql";

const ratio = (stem: string, labels = "") => mean(`hopper_${stem}_ratio`, labels);
const each = (metric: string) => `max by (instance, gpu) ${board(of(metric))}`;
const GPU_NAME = "{{instance}} GPU {{gpu}}";
const collectives = over(
  rate("hopper_family_kernel_seconds_total", DEVICE, 'family=~"nccl|custom_all_reduce"'),
  rate("hopper_kernel_seconds_total", DEVICE),
);

const views = [
  lines({
    title: "1. SM throughput",
    read:
      "From top to bottom: a kernel is running, an SM has a warp, the SM's busiest unit works. " +
      "Gaps between kernels call for CUDA graphs or less host work.",
    needs: ["nvml", "counters", "probe"],
    queries: {
      "nvidia-smi": ratio("gpu_utilization"),
      "SM active": ratio("sm_active"),
      "SM throughput": ratio("sm_throughput"),
      "gaps between kernels": ratio("kernel_gap"),
    },
  }),
  lines({
    title: "2. SM coverage",
    read: "The share of SMs that a kernel has a block for. Split-K or smaller tiles raise it.",
    needs: ["probe"],
    queries: { coverage: ratio("sm_coverage") },
  }),
  lines({
    title: "3. Occupancy",
    read: "Resident warps per active SM. Low is no fault when it is near the kernels' own limit.",
    needs: ["nvml", "probe"],
    queries: {
      achieved: ratio("achieved_occupancy"),
      "the kernels' limit": ratio("theoretical_occupancy"),
      "achieved over limit": ratio("occupancy_of_limit"),
    },
  }),
  stacked({
    title: "4. Stalls",
    read:
      "Stalled warp-cycles over resident ones. `long_scoreboard` is waiting for memory: " +
      "larger batches or fewer bytes per weight lower it.",
    needs: ["counters"],
    queries: { "{{reason}}": ratio("warp_stall", "reason") },
  }),
  lines({
    title: "5. Speed of light",
    read: "Each against its peak. The higher one is the ceiling that binds: DRAM in decode, tensor in prefill.",
    needs: ["nvml"],
    queries: { tensor: ratio("tensor_active"), DRAM: ratio("dram_bandwidth") },
  }),
  lines({
    title: "6. Fragment fill",
    read:
      "Useful multiply-adds over those issued, for the known share of tensor-kernel time. More rows per step raise it. " +
      "The m64 line is a model of a kernel with tokens on M, not a measurement.",
    needs: ["probe"],
    queries: {
      fill: ratio("fragment_fill"),
      "m64 model": ratio("fragment_fill_m64"),
      "GEMM time with a known fill": ratio("fragment_fill_known"),
      "tensor-kernel time with a known fill": ratio("tensor_fill_known"),
    },
  }),
  lines({
    title: "7. Wave efficiency",
    read: "Work over the slots of the waves that it takes. The rest is SMs idle in a last wave: change the tile or grid.",
    needs: ["probe"],
    queries: { "wave efficiency": ratio("wave_efficiency") },
  }),
  lines({
    title: "8. L2 fit",
    read: "The L2's size over a GEMM's operands, beside the measured hit rate. Quantization and sharding raise it.",
    needs: ["probe", "counters"],
    queries: { fit: ratio("l2_fit"), "hit rate": ratio("l2_hit") },
  }),
  bars({
    title: "What limits occupancy",
    read: "The share of kernel time in which each resource sets the limit. Ties count for each.",
    needs: ["probe"],
    queries: { "{{limiter}}": view("occupancy_limiter", "limiter") },
  }),
  lines({
    title: "Token fill",
    read: "Fragment fill times the real rows over the rows launched: the tensor work that is for real tokens.",
    needs: ["probe", "realRows", "rules"],
    width: 12,
    queries: { "{{pod}}": pods("pod:hopper_token_fill:ratio") },
  }),
  bars({
    title: "Every stall reason",
    read: "Warp-cycles by state in the last range window. `hopper-exporter range` takes one, and pauses serving for it.",
    needs: ["range"],
    width: 12,
    empty: "No range window",
    queries: { "{{reason}}": `sort_desc(${ratio("range_warp_stall", "reason")})` },
  }),
];

const ranks = [
  table({
    title: "Ranks side by side",
    read: `Means over ${WINDOW}. The ranks of one pod should agree. The one with the least time in collectives holds up the rest.`,
    needs: ["nvml", "counters", "probe"],
    queries: {
      "SM active": view("sm_active", DEVICE),
      "SM throughput": view("sm_throughput", DEVICE),
      Tensor: view("tensor_active", DEVICE),
      DRAM: view("dram_bandwidth", DEVICE),
      Fill: view("fragment_fill", DEVICE),
      Waves: view("wave_efficiency", DEVICE),
      Gaps: view("kernel_gap", DEVICE),
      Collectives: collectives,
    },
  }),
  lines({
    title: "Time in collectives",
    read: "The share of kernel time in NCCL and custom all-reduce, waiting included. A line below the rest is a straggler.",
    needs: ["probe"],
    empty: "No collectives",
    queries: { [DEVICE_NAME]: collectives },
  }),
  lines({
    title: "Tensor active",
    read: "Tensor-parallel ranks do equal work. Lines that part mean uneven experts or pipeline stages.",
    needs: ["nvml"],
    queries: { [DEVICE_NAME]: ratio("tensor_active", DEVICE) },
  }),
  lines({
    title: "SM clock",
    read: "A rank with a lower clock slows them all. The throttling panel says why it is lower.",
    needs: ["nvml"],
    unit: "hertz",
    queries: { [GPU_NAME]: each("hopper_sm_clock_hertz") },
  }),
];

const health = [
  table(
    {
      title: "XIDs",
      read: "Since the exporter started. 48, 62, 64, 74, 79, 95, 119 and 120 are critical; 13, 31 and 43 are the application's.",
      needs: ["nvml"],
      unit: "none",
      width: 8,
      empty: "None",
      queries: {
        Last: `1000 * max by (instance, gpu, xid) ${board(of("hopper_xid_last_timestamp_seconds"))}`,
        Events: `max by (instance, gpu, xid) ${board(of("hopper_xid_errors_total"))}`,
      },
    },
    { Last: "dateTimeFromNow" },
  ),
  lines({
    title: "Throttling",
    read: "The share of time with clocks held down, on the worst GPU. `power_cap` is usual in prefill. Thermal and brake are faults.",
    needs: ["nvml"],
    queries: {
      "{{reason}}": `max by (reason) ${board(`rate(${of("hopper_throttle_seconds_total")}[$__rate_interval])`)}`,
    },
  }),
  lines({
    title: "ECC errors",
    read: `New errors in ${WINDOW}. Corrected ones are harmless unless they keep coming. Drain the GPU after an uncorrected one.`,
    needs: ["nvml"],
    unit: "none",
    queries: {
      "{{type}}": `sum by (type) ${board(`increase(${of("hopper_ecc_errors_total")}[${WINDOW}])`)}`,
    },
  }),
  lines({
    title: "Power",
    read: "A GPU at its limit lowers its clock.",
    needs: ["nvml"],
    unit: "watt",
    width: 6,
    queries: { [GPU_NAME]: each("hopper_power_watts"), limit: `min${board(of("hopper_power_limit_watts"))}` },
  }),
  lines({
    title: "Temperature",
    read: "One GPU well above its neighbours has a cooling fault.",
    needs: ["nvml"],
    unit: "celsius",
    width: 6,
    queries: { [GPU_NAME]: each("hopper_temperature_celsius") },
  }),
  lines({
    title: "Memory",
    read: "Engines take nearly all of it at start-up for the KV cache, so full is usual.",
    needs: ["nvml"],
    unit: "bytes",
    width: 6,
    queries: { [DEVICE_NAME]: mean("hopper_memory_used_bytes", DEVICE) },
  }),
  lines({
    title: "Links",
    read: "Traffic per GPU. Collectives belong on NVLink: much PCIe traffic in steady serving means that they are not.",
    needs: ["nvml"],
    unit: "Bps",
    width: 6,
    queries: {
      "NVLink {{direction}}": mean("hopper_nvlink_bytes_per_second", "direction"),
      "PCIe {{direction}}": mean("hopper_pcie_bytes_per_second", "direction"),
    },
  }),
];

export const gpu = dashboard(
  {
    name: "gpu",
    title: "GPU or pod",
    description: "The eight views of one GPU or pod. With several GPUs chosen, they are means.",
    from: "now-1h",
    rollouts: true,
  },
  {
    Verdict: [
      names({
        title: "What binds",
        read: "Idle, host, memory, compute, collectives or throttling. `hopper-exporter explain` gives the evidence and the remedy.",
        needs: ["nvml"],
        width: 24,
        queries: { [`${DEVICE_NAME}: {{verdict}}`]: chosen(of("hopper_verdict")) },
      }),
    ],
    "The eight views (means over the chosen GPUs)": views,
    Ranks: ranks,
    Health: health,
  },
);
