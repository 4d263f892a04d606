{{- if .Values.prometheusRule.enabled }}
{{- $files := dict }}
{{- range $path, $_ := .Files.Glob "files/rules/*.yml" }}
{{- $_ := set $files $path ($.Files.Get $path) }}
{{- else }}
{{- fail "files/rules is empty: run scripts/chart-files" }}
{{- end }}

{{- /* A line that ends in `# set: NAME` holds that setting as its last number or duration. */}}
{{- $kinds := dict "number" "^[0-9]+(\\.[0-9]+)?$" "duration" "^([0-9]+(ms|[smhdwy]))+$" }}
{{- range $name, $given := .Values.prometheusRule.thresholds }}
{{- $value := ternary $given (toJson $given) (kindIs "string" $given) }}
{{- $pattern := printf "(?m)([0-9][0-9a-z.]*)([\\])]* # set: %s)$" (regexQuoteMeta $name) }}
{{- $default := regexReplaceAll $pattern (regexFind $pattern (values $files | join "\n")) "${1}" }}
{{- if not $default }}
{{- fail (printf "prometheusRule.thresholds.%s: there is no such setting; docs/monitoring.md lists them" $name) }}
{{- end }}
{{- $kind := ternary "number" "duration" (regexMatch $kinds.number $default) }}
{{- if not (regexMatch (get $kinds $kind) $value) }}
{{- fail (printf "prometheusRule.thresholds.%s takes a %s such as %s, not %s" $name $kind $default $value) }}
{{- end }}
{{- range $path, $text := $files }}
{{- $_ := set $files $path (regexReplaceAll $pattern $text (printf "%s${2}" $value)) }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "hopper.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    {{- range $files }}
    {{- (fromYaml .).groups | toYaml | nindent 4 }}
    {{- end }}
{{- end }}
