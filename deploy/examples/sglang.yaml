# SGLang with the probe. With the chart's nri.enabled, the annotation is all that it takes.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sglang
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: sglang
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sglang
      annotations:
        hopper-exporter/probe: "true"
    spec:
      # Leave out where NVIDIA's runtime is the default, in the GPU Operator's NRI mode, and on GKE.
      runtimeClassName: nvidia
      # Keeps the Service's SGLANG_… variables out of the engine's environment.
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
        - name: sglang
          # Pin the release that you run.
          image: lmsysorg/sglang:latest
          command: [python3, -m, sglang.launch_server]
          args: [--model-path, Qwen/Qwen3-8B, --host, 0.0.0.0, --port, "30000", --enable-metrics]
          env:
            # The image has no such user, and the engine keeps its models and caches at home.
            - {name: USER, value: sglang}
            - {name: HOME, value: /cache}
          ports:
            - name: http
              containerPort: 30000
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
  name: sglang
  labels:
    app.kubernetes.io/name: sglang
spec:
  selector:
    app.kubernetes.io/name: sglang
  ports:
    - name: http
      port: 30000
      targetPort: http
