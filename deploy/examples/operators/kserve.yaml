# vLLM under KServe. The predictor's annotations go to its pods, and KServe's own containers, which
# have no GPU, are left alone.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: chat
spec:
  predictor:
    annotations:
      hopper-exporter/probe: "true"
    # Leave out where NVIDIA's runtime is the default, in the GPU Operator's NRI mode, and on GKE.
    runtimeClassName: nvidia
    securityContext:
      runAsNonRoot: true
      runAsUser: 1000
      seccompProfile: {type: RuntimeDefault}
    containers:
      - name: kserve-container
        # Pin the release that you run.
        image: vllm/vllm-openai:latest
        command: [vllm, serve, Qwen/Qwen3-8B, --port, "8080"]
        env:
          - {name: USER, value: vllm}
          - {name: HOME, value: /tmp}
        ports:
          - {containerPort: 8080, protocol: TCP}
        resources:
          requests: {cpu: "4", memory: 32Gi}
          limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: 1}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
