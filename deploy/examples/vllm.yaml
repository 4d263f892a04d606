# vLLM with the probe. The parts marked "probe" are all that it takes.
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
    spec:
      # Leave out where NVIDIA's runtime is the default, and on GKE.
      runtimeClassName: nvidia
      # Kubernetes would set VLLM_PORT, which the engine reads as its own.
      enableServiceLinks: false
      automountServiceAccountToken: false
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
      initContainers:
        # probe: the pod gets a copy of its own, which no upgrade of the exporter can touch.
        - name: hopper-probe
          image: hopper-exporter:0.1.0
          args: [install-probe, /opt/hopper]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 64Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: hopper-probe
              mountPath: /opt/hopper
      containers:
        - name: vllm
          # Pin the release that you run.
          image: vllm/vllm-openai:latest
          command: [vllm, serve, Qwen/Qwen3-8B, --port, "8000"]
          env:
            # probe: it does nothing in a process that never uses CUDA. If the image sets LD_PRELOAD,
            # add its value after a colon.
            - name: LD_PRELOAD
              value: /opt/hopper/libhopper_probe.so
            - name: HF_HOME
              value: /models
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
          volumeMounts:
            - name: models
              mountPath: /models
            - name: shm
              mountPath: /dev/shm
            # probe
            - name: hopper-probe
              mountPath: /opt/hopper
              readOnly: true
            - name: hopper-socket
              mountPath: /run/hopper-exporter/probe
              readOnly: true
      volumes:
        - name: models
          emptyDir: {}
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 8Gi}
        # probe: the pod starts and serves whether or not the exporter is there.
        - name: hopper-probe
          emptyDir: {}
        - name: hopper-socket
          hostPath:
            path: /run/hopper-exporter/probe
            type: DirectoryOrCreate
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
