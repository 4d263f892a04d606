# For a GPU Operator with cdi.nriPluginEnabled, which has no RuntimeClass. Its plugin honours this
# annotation only in the operator's namespace, or in one that the toolkit's
# NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES lists.
runtimeClassName: ""
podAnnotations:
  nvidia.cdi.k8s.io/container.hopper-exporter: management.nvidia.com/gpu=all
