# KAI Scheduler's PodGroup. Its queue names a SlurmQueue.
apiVersion: scheduling.run.ai/v2alpha2
kind: PodGroup
metadata:
  name: train
spec:
  queue: physics
  minMember: 3
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  parallelism: 3
  completions: 3
  template:
    metadata:
      annotations:
        pod-group-name: train
    spec:
      schedulerName: sbridge
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "60"]
          resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 4}}
