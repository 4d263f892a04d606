{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "hopper.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "hopper.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: metrics
      {{- with .Values.networkPolicy.from }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  {{- $egress := .Values.networkPolicy.egress | default list }}
  {{- if (.Values.cupti).fetch }}
  {{- /* The download needs DNS and HTTPS. */}}
  {{- $ports := list (dict "port" 53 "protocol" "UDP") (dict "port" 53) (dict "port" 443) }}
  {{- $egress = append $egress (dict "ports" $ports) }}
  {{- end }}
  {{- with $egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
