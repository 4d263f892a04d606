# SGLang with the probe. The parts marked "probe" are all that it takes.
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
    spec:
      # Leave out where NVIDIA's runtime is the default, and on GKE.
      runtimeClassName: nvidia
      # Keeps the Service's SGLANG_… variables out of the engine's environment.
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
        - name: sglang
          # Pin the release that you run.
          image: lmsysorg/sglang:latest
          command: [python3, -m, sglang.launch_server]
          args: [--model-path, Qwen/Qwen3-8B, --host, 0.0.0.0, --port, "30000", --enable-metrics]
          env:
            # probe: it does nothing in a process that never uses CUDA. If the image sets LD_PRELOAD,
            # add its value after a colon.
            - name: LD_PRELOAD
              value: /opt/hopper/libhopper_probe.so
            - name: HF_HOME
              value: /models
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
