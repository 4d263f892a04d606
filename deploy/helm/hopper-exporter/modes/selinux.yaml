# For nodes that enforce SELinux. This type may use the kubelet's and the runtime's sockets, and
# ordinary containers may connect to it. docs/kubernetes.md has the label for the node's folder.
seLinuxOptions:
  type: spc_t
