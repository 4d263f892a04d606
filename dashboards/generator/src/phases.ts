// The panels that tell decode from prefill.

import { lines, names, stacked, table } from "./panels";
import { chosen, DEVICE, DEVICE_NAME, mean, of, over, pods, rate } from "./promql";

const perStep = (stem: string) =>
  over(rate(`hopper_phase_${stem}_total`, "phase"), rate(`hopper_phase_${stem}_steps_total`, "phase"));
const ratio = (stem: string) => mean(`hopper_phase_${stem}_ratio`, "phase");
const verdict = (phase: string) => [`${DEVICE_NAME} ${phase}: {{verdict}}`, chosen(of(`hopper_${phase}_verdict`))];

export const phases = [
  stacked({
    title: "Decode step by role",
    read:
      "The time of one decode step, as a mean of the pods. `gaps` is time with no kernel running. " +
      "A band that widens at a rollout's mark took the extra time. Pods that share a GPU are left out.",
    needs: ["probe", "rules"],
    unit: "s",
    width: 16,
    queries: {
      "{{role}}": over(
        `sum by (role) ${pods("pod:hopper_role_step:seconds")}`,
        `count${pods('pod:hopper_role_step:seconds{role="gaps"}')}`,
        "on () group_left () ",
      ),
    },
  }),
  stacked({
    title: "Time by phase",
    read: "Shares of the time in steps. A step with any prompt token is a prefill, and holds up the requests that it decodes.",
    needs: ["probe"],
    queries: {
      "{{phase}}": over(
        rate("hopper_phase_seconds_total", "phase"),
        rate("hopper_phase_seconds_total"),
        "on () group_left () ",
      ),
    },
  }),
  table(
    {
      title: "Views by phase",
      read:
        "Times and rows are per step. The views are those of the last trace window. " +
        "MFU and MBU are computed from shapes: useful operations and their bytes, against the card's peaks.",
      needs: ["probe"],
      queries: {
        Step: perStep("step_seconds"),
        Rows: perStep("rows"),
        "Real rows": perStep("real_rows"),
        Padding: ratio("graph_padding"),
        Fill: ratio("fragment_fill"),
        "Token fill": ratio("token_fill"),
        "SM coverage": ratio("sm_coverage"),
        Gaps: ratio("kernel_gap"),
        MFU: ratio("mfu"),
        MBU: ratio("mbu"),
      },
    },
    { Step: "s", Rows: "short", "Real rows": "short" },
  ),
  names({
    title: "What binds each phase",
    read: "Decode is usually bound by memory and prefill by compute. `hopper-exporter explain` gives the evidence.",
    needs: ["probe"],
    width: 24,
    queries: Object.fromEntries(["decode", "prefill"].map(verdict)),
  }),
  lines({
    title: "Step time",
    read: "The mean of one step, without the time in which the engine has nothing to do.",
    needs: ["probe"],
    unit: "s",
    queries: { "{{phase}}": perStep("step_seconds") },
  }),
  lines({
    title: "MFU and MBU",
    read: "Useful operations and their bytes against the card's peaks, computed from shapes. The higher one binds.",
    needs: ["probe"],
    queries: { "{{phase}} MFU": ratio("mfu"), "{{phase}} MBU": ratio("mbu") },
  }),
  lines({
    title: "Tokens per second",
    read: "By GPU, from every step. The ranks of one replica count the same tokens, so do not add them up. Cached prompt tokens do not count.",
    needs: ["probe"],
    unit: "short",
    queries: {
      [`${DEVICE_NAME} generated`]: rate("hopper_generated_tokens_total", DEVICE),
      [`${DEVICE_NAME} prompt`]: rate("hopper_prompt_tokens_total", DEVICE),
    },
  }),
];
