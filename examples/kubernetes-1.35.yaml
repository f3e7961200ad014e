# Kubernetes 1.35 with the GenericWorkload feature gate.
apiVersion: scheduling.k8s.io/v1alpha1
kind: Workload
metadata:
  name: train
  annotations:
    sbridge.dev/queue: physics
spec:
  podGroups:
    - name: workers
      policy:
        gang: {minCount: 3}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  parallelism: 3
  completions: 3
  template:
    spec:
      workloadRef: {name: train, podGroup: workers}
      schedulerName: sbridge
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "60"]
          resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 4}}
