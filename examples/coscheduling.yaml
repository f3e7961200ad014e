# The PodGroup of scheduler-plugins. Its annotations apply to all its pods.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata:
  name: train
  annotations:
    sbridge.dev/queue: physics
spec:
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
      labels:
        scheduling.x-k8s.io/pod-group: train
    spec:
      schedulerName: sbridge
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "60"]
          resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 4}}
