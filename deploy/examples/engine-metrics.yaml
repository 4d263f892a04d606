# Scrapes both engines, for their requests and KV cache, and for rows and tokens where the probe has none.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: engines
spec:
  selector:
    matchExpressions:
      - key: app.kubernetes.io/name
        operator: In
        values: [vllm, sglang]
  endpoints:
    - port: http
      interval: 15s
