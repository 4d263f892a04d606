# One SGLang replica on two nodes with eight GPUs each. Leader and worker share this template. If
# you add a leaderTemplate, annotate that too.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: large
spec:
  replicas: 1
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      metadata:
        annotations:
          hopper-exporter/probe: "true"
      spec:
        # Leave out where NVIDIA's runtime is the default, in the GPU Operator's NRI mode, and on GKE.
        runtimeClassName: nvidia
        tolerations:
          - {key: nvidia.com/gpu, operator: Exists}
        securityContext:
          runAsNonRoot: true
          runAsUser: 1000
          seccompProfile: {type: RuntimeDefault}
        containers:
          - name: sglang
            # Pin the release that you run.
            image: lmsysorg/sglang:latest
            command: [python3, -m, sglang.launch_server]
            args:
              - --model-path=deepseek-ai/DeepSeek-V3
              - --tp=16
              - --nnodes=$(LWS_GROUP_SIZE)
              - --node-rank=$(LWS_WORKER_INDEX)
              - --dist-init-addr=$(LWS_LEADER_ADDRESS):20000
              - --host=0.0.0.0
              - --enable-metrics
            env:
              - {name: USER, value: sglang}
              - {name: HOME, value: /cache}
            resources:
              limits: {nvidia.com/gpu: 8}
            securityContext:
              allowPrivilegeEscalation: false
              capabilities: {drop: [ALL]}
            volumeMounts:
              - {name: cache, mountPath: /cache}
              - {name: shm, mountPath: /dev/shm}
        volumes:
          - {name: cache, emptyDir: {}}
          - {name: shm, emptyDir: {medium: Memory}}
