# A packet processor whose CPUs, hugepages and two SR-IOV virtual functions are in one NUMA zone.
# Replace the image with yours, and the device's name with the one that your SR-IOV device plugin offers.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: packets
spec:
  replicas: 2
  selector:
    matchLabels: {app: packets}
  template:
    metadata:
      labels: {app: packets}
      # With Multus, name your networks here in the annotation k8s.v1.cni.cncf.io/networks.
    spec:
      containers:
        - name: dpdk
          image: registry.k8s.io/pause:3.10
          resources:
            limits: {cpu: 4, memory: 1Gi, hugepages-1Gi: 2Gi, intel.com/sriov: 2}
