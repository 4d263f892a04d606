# Takes each branch of the templates that no mode takes.
image:
  digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
imagePullSecrets: [{name: pull}]
settings:
  interval: 10s
  web: {max_connections: 64}
  compat: {dcgm_names: true}
nri:
  enabled: true
  namespaces: [serving, "123"]
  containerdSocket: /run/k0s/containerd.sock
  imageStore: /var/lib/k0s/containerd/
cupti:
  fetch: true
  env: [{name: PIP_RETRIES, value: "1"}]
capability: PERFMON
kubeletRoot: /var/lib/k0s/kubelet/
rbac: {create: false}
port: 9400
ipv6: true
service:
  annotations: {prometheus.io/scrape: "true"}
webConfigSecret: web
serviceMonitor:
  enabled: true
  labels: {release: prometheus}
  exportedLabels: true
  endpoint:
    metricRelabelings: [{action: labeldrop, regex: pci_bus_id}]
    scheme: https
    relabelings: [{targetLabel: cluster, replacement: east}]
prometheusRule:
  enabled: true
  labels: {release: prometheus}
  alertLabels: {team: inference}
  alerts:
    HopperAllocatedButIdle: {enabled: false}
    HopperStepRegression: {labels: {severity: critical}}
  runbookUrl: https://wiki.example/runbooks
dashboards:
  enabled: true
  namespace: default
  annotations: {grafana_folder: GPUs}
networkPolicy:
  enabled: true
  from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: Exists}]}]
priorityClassName: system-node-critical
maxUnavailable: 2
fullnameOverride: gpus
podLabels: {team: inference}
podAnnotations: {owner: platform}
extraEnv: [{name: TZ, value: UTC}]
extraVolumes: [{name: scratch, emptyDir: {}}]
extraVolumeMounts: [{name: scratch, mountPath: /scratch}]
