{{- define "hopper.name" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "hopper.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "hopper.labels" -}}
{{ include "hopper.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Labels come last, so that a template can add its own. */}}
{{- define "hopper.metadata" -}}
name: {{ include "hopper.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "hopper.labels" . | nindent 2 }}
{{- end }}

{{- define "hopper.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end }}

{{- define "hopper.asksApiServer" -}}
{{ if and .Values.rbac.create .Values.settings.kubernetes.enabled }}true{{ end }}
{{- end }}

{{/* Settings as variables and not as a file, so that `kubectl exec … doctor` has them too. */}}
{{- define "hopper.variables" -}}
{{- range $key, $value := .settings }}
{{- $name := printf "%s__%s" $.prefix (upper $key) }}
{{- if kindIs "map" $value }}
{{- include "hopper.variables" (dict "prefix" $name "settings" $value) }}
{{- else }}
- name: {{ $name }}
  value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}
{{- end }}
{{- end }}
{{- end }}

{{/* /healthz and /readyz may be behind TLS and a client certificate. */}}
{{- define "hopper.check" -}}
{{- if .values.webConfigSecret -}}
tcpSocket:
  port: metrics
{{- else -}}
httpGet:
  path: {{ .path }}
  port: metrics
{{- end }}
timeoutSeconds: 5
{{- end }}

{{/* The plugin's settings, and the node's folders that the daemon must see at their own paths. */}}
{{- define "hopper.nri" -}}
{{- $nri := .Values.nri | default dict }}
{{- if not $nri.enabled }}
{{- dict | toJson }}
{{- else if not .Values.settings.probe.enabled }}
{{- fail "nri.enabled needs settings.probe.enabled" }}
{{- else if not (and $nri.socket $nri.imageStore) }}
{{- fail "nri.socket and nri.imageStore are not set: upgrade with --reset-then-reuse-values" }}
{{- else }}
{{- $settings := dict "enabled" true "namespaces" (join "," $nri.namespaces) "socket" $nri.socket }}
{{- $folders := dict "library" "/run/hopper-exporter/lib" "nri" (dir $nri.socket) "images" (clean $nri.imageStore) }}
{{- with $nri.containerdSocket }}
{{- $_ := set $settings "containerd_socket" . }}
{{- if not (has (dir .) (values $folders)) }}
{{- $_ := set $folders "containerd" (dir .) }}
{{- end }}
{{- end }}
{{- dict "settings" $settings "folders" $folders | toJson }}
{{- end }}
{{- end }}

{{/* A download that fails or hangs costs the `counters` source, and not the daemon. */}}
{{- define "hopper.fetchCupti" -}}
- name: fetch-cupti
  image: {{ .Values.cupti.image | quote }}
  command:
    - bash
    - -c
    - timeout 180 bash -c "$0" fetch-cupti "$1" || echo "CUPTI was not fetched, so there is no counters source"
    - {{ .Files.Get "files/fetch-cupti" | quote }}
  args: [/cupti]
  env:
    - name: PIP_NO_CACHE_DIR
      value: "1"
    {{- with .Values.cupti.env }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  resources:
    {{- toYaml .Values.resources | nindent 4 }}
  securityContext:
    readOnlyRootFilesystem: true
    allowPrivilegeEscalation: false
    capabilities:
      drop: [ALL]
  volumeMounts:
    - name: cupti
      mountPath: /cupti
    - name: tmp
      mountPath: /tmp
{{- end }}

{{- /* A number as it is, or a Prometheus duration in seconds. */}}
{{- define "hopper.amount" -}}
{{- $units := dict "" 1 "ms" 0.001 "s" 1 "m" 60 "h" 3600 "d" 86400 "w" 604800 "y" 31536000 }}
{{- $sum := 0.0 }}
{{- range regexFindAll "[0-9.]+[a-z]*" . -1 }}
{{- $sum = addf $sum (mulf (regexFind "[0-9.]+" .) (get $units (regexFind "[a-z]+" .))) }}
{{- end }}
{{- $sum }}
{{- end }}
