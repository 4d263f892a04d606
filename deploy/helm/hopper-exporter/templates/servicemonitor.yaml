{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "hopper.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "hopper.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      # `namespace`, `pod` and `container` name the workload, never the exporter.
      honorLabels: true
      relabelings:
        - action: labeldrop
          regex: namespace|pod|container
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: node
        # Series then outlast a restart of the exporter, which changes its address.
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: instance
        {{- with .Values.serviceMonitor.endpoint.relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- $own := .Values.serviceMonitor.endpoint.metricRelabelings }}
      {{- if or .Values.serviceMonitor.exportedLabels $own }}
      metricRelabelings:
        {{- if .Values.serviceMonitor.exportedLabels }}
        {{- range list "namespace" "pod" "container" }}
        - sourceLabels: [__name__, {{ . }}]
          regex: DCGM_.+;(.+)
          targetLabel: exported_{{ . }}
        {{- end }}
        {{- end }}
        {{- with $own }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
      {{- with omit .Values.serviceMonitor.endpoint "relabelings" "metricRelabelings" }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
{{- end }}
