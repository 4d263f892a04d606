# For MIG with NVIDIA's toolkit from 1.18, which no longer reads NVIDIA_MIG_MONITOR_DEVICES. The
# management device holds the files that show every instance. The GPU Operator defines it.
visibleDevices: management.nvidia.com/gpu=all
