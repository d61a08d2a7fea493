"""The scheduler extender: it lets kube-scheduler bind only the pods that the kubelet will admit."""
