# A Kueue pod group, with or without Kueue. The queue name counts if a SlurmQueue has it.
apiVersion: v1
kind: Pod
metadata:
  name: train-0
  labels:
    kueue.x-k8s.io/queue-name: physics
    kueue.x-k8s.io/pod-group-name: train
    kueue.x-k8s.io/max-exec-time-seconds: "5400"
  annotations:
    kueue.x-k8s.io/pod-group-total-count: "2"
spec:
  schedulerName: sbridge
  restartPolicy: Never
  containers:
    - name: main
      image: busybox
      command: [sleep, "60"]
      resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 4}}
---
apiVersion: v1
kind: Pod
metadata:
  name: train-1
  labels:
    kueue.x-k8s.io/queue-name: physics
    kueue.x-k8s.io/pod-group-name: train
    kueue.x-k8s.io/max-exec-time-seconds: "5400"
  annotations:
    kueue.x-k8s.io/pod-group-total-count: "2"
spec:
  schedulerName: sbridge
  restartPolicy: Never
  containers:
    - name: main
      image: busybox
      command: [sleep, "60"]
      resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 4}}
