// What the dashboards share: variables, links and layout.

import * as ui from "@grafana/schema";

import { DATASOURCE, type Panel } from "./panels";
import { held } from "./promql";

const TAG = "hopper-exporter";

/** "All" is `.*`, which also matches where there are no pods and so no such label. */
function choice(name: string, label: string, query: string): ui.VariableModel {
  return {
    type: "query",
    name,
    label,
    query,
    datasource: DATASOURCE,
    multi: true,
    includeAll: true,
    allValue: ".*",
    current: { text: "All", value: "$__all" },
    refresh: ui.VariableRefresh.onTimeRangeChanged,
    sort: ui.VariableSort.naturalAsc,
  };
}

const VARIABLES: ui.VariableModel[] = [
  { type: "datasource", name: "datasource", label: "Data source", query: "prometheus" },
  choice("namespace", "Namespace", "label_values(hopper_gpu_pod_info, namespace)"),
  choice("workload", "Workload", 'label_values(hopper_gpu_pod_info{namespace=~"$namespace"}, workload)'),
  choice(
    "pod",
    "Pod",
    'label_values(hopper_gpu_pod_info{namespace=~"$namespace", workload=~"$workload"}, pod)',
  ),
  choice("node", "Node", "label_values(hopper_gpu_info, instance)"),
  choice("gpu", "GPU", 'label_values(hopper_gpu_info{instance=~"$node"}, gpu)'),
];

const holders = (offset: string) =>
  `group by (namespace, workload, pod) (${held("gpu_pod:hopper_holder:info")}${offset})`;

/** Marks each new pod of a workload that was already running. */
const ROLLOUTS = {
  name: "Rollouts",
  datasource: DATASOURCE,
  iconColor: "purple",
  expr:
    `count by (namespace, workload) (${holders("")} unless ${holders(" offset $__interval")}) ` +
    `and on (namespace, workload) ${holders(" offset $__interval")}`,
  step: "1m",
  titleFormat: "New pods of {{workload}}",
  tagKeys: "namespace,workload",
};

/** Fills lines of 24 columns from the left, under a heading for each row. */
function layOut(rows: Record<string, Panel[]>): (ui.Panel | ui.RowPanel)[] {
  const placed: (ui.Panel | ui.RowPanel)[] = [];
  let bottom = 0;
  for (const [title, panels] of Object.entries(rows)) {
    const gridPos = { x: 0, y: bottom++, w: 24, h: 1 };
    placed.push({ type: "row", id: placed.length + 1, title, collapsed: false, panels: [], gridPos });
    let [x, y] = [0, bottom];
    for (const panel of panels) {
      const { w, h } = panel.gridPos;
      if (x + w > 24) [x, y] = [0, bottom];
      placed.push({ id: placed.length + 1, ...panel, gridPos: { x, y, w, h } });
      x += w;
      bottom = Math.max(bottom, y + h);
    }
  }
  return placed;
}

export function dashboard(
  about: { name: string; title: string; description: string; from: string; rollouts?: boolean },
  rows: Record<string, Panel[]>,
): ui.Dashboard {
  return {
    uid: `hopper-${about.name}`,
    title: `Hopper / ${about.title}`,
    description: about.description,
    tags: [TAG],
    schemaVersion: 39,
    editable: true,
    graphTooltip: ui.DashboardCursorSync.Crosshair,
    time: { from: about.from, to: "now" },
    refresh: "1m",
    annotations: { list: [{ ...ROLLOUTS, enable: about.rollouts ?? false }] },
    templating: { list: VARIABLES },
    links: [
      {
        type: "dashboards",
        title: "Hopper",
        tags: [TAG],
        includeVars: true,
        keepTime: true,
        asDropdown: false,
        targetBlank: false,
        icon: "dashboard",
        tooltip: "",
      },
    ],
    panels: layOut(rows),
  };
}
