# Two workers, each with two GPUs and the CPUs and memory of those GPUs' NUMA zone. Replace the image with yours.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      labels: {app: train}
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: registry.k8s.io/pause:3.10
          resources:
            limits: {cpu: 8, memory: 16Gi, nvidia.com/gpu: 2}
