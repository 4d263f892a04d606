// Made-up recordings, for nodes that no real recording shows.

const HEADER = {
  format: "hopper-exporter recording",
  version: 1,
  exporter: "0.1.0",
  periods: { interval: 60, counters: 600, roles: 600, probe: 600, range: 0 },
};

const LIMITS = {
  compute_capability: [9, 0],
  sms: 132,
  l2_bytes: 62914560,
  threads_per_sm: 2048,
  blocks_per_sm: 32,
  registers_per_sm: 65536,
  shared_bytes_per_sm: 233472,
  reserved_shared_bytes_per_block: 1024,
};

export const DECODE = { sm_active: 0.61, tensor_active: 0.026, dram_active: 0.6 };
export const IDLE = { utilization: 0, sm_active: 0.001, tensor_active: 0.001, dram_active: 0 };
export const PREFILL = { sm_active: 0.96, tensor_active: 0.77, dram_active: 0.21 };

/** An event comes at time 0, unless it is given as `{ at, event }`. */
export function recording(events) {
  return [HEADER, ...events.map((event) => ("at" in event ? event : { at: 0, event }))].map((line) => `${JSON.stringify(line)}\n`).join("");
}

export function gpu(index, slices = 0, name = "NVIDIA H200") {
  const instances = Array.from({ length: slices }, (_, slice) => ({ id: 7 + slice, uuids: [], profile: "1g.18gb" }));
  return { index, uuid: `GPU-${index}`, name, instances };
}

export function reading(device, values) {
  return { reading: { source: "nvml", device, seconds: 5, values } };
}

export function holder(device, name) {
  return { device, pod: { namespace: "serving", name, workload: name }, container: name };
}

export function trace(device, name) {
  const kernels = [{ name, grid: [96, 1, 1], block: [128, 1, 1], registers: 32, shared_bytes: 0 }];
  const window = { uuid: "0", limits: LIMITS, start_ns: 0, duration_ns: 1000, kernels, launches: [[0, 0, 990, 0]] };
  return { trace: { from: { connection: 1, device }, window } };
}

export function status(source, state, reason, remedy) {
  return { status: { source, health: { state, reason, remedy } } };
}
