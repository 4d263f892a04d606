# vLLM with the probe. With the chart's nri.enabled, the annotation is all that it takes.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: vllm
  template:
    metadata:
      labels:
        app.kubernetes.io/name: vllm
      annotations:
        hopper-exporter/probe: "true"
    spec:
      # Leave out where NVIDIA's runtime is the default, in the GPU Operator's NRI mode, and on GKE.
      runtimeClassName: nvidia
      # Kubernetes would set VLLM_PORT, which the engine reads as its own.
      enableServiceLinks: false
      automountServiceAccountToken: false
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: vllm
          # Pin the release that you run.
          image: vllm/vllm-openai:latest
          command: [vllm, serve, Qwen/Qwen3-8B, --port, "8000"]
          env:
            # The image has no such user, and the engine keeps its models and caches at home.
            - {name: USER, value: vllm}
            - {name: HOME, value: /cache}
          ports:
            - name: http
              containerPort: 8000
          startupProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 10
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 10
          resources:
            requests: {cpu: "4", memory: 32Gi}
            limits: {nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - name: cache
              mountPath: /cache
            - name: shm
              mountPath: /dev/shm
      volumes:
        - name: cache
          emptyDir: {}
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 8Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: vllm
  labels:
    app.kubernetes.io/name: vllm
spec:
  selector:
    app.kubernetes.io/name: vllm
  ports:
    - name: http
      port: 8000
      targetPort: http
