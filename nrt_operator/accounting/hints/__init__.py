"""The topology hints that follow from a container's devices. integrations/hints asks the kubelet for those."""
