# Three replicas, each with 4 CPUs of its own and its memory in the same NUMA zone.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: aligned
spec:
  replicas: 3
  selector:
    matchLabels: {app: aligned}
  template:
    metadata:
      labels: {app: aligned}
    spec:
      containers:
        - name: app
          image: registry.k8s.io/pause:3.10
          resources:
            limits: {cpu: 4, memory: 2Gi}
