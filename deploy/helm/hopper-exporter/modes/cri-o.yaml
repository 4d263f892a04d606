# Where the NRI plugin finds images under CRI-O. It has no effect without nri.enabled.
nri:
  containerdSocket: ""
  imageStore: /var/lib/containers/storage
