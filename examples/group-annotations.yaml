# A gang with no PodGroup: all pods with the same group name, whoever creates them.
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
        sbridge.dev/queue: physics
        sbridge.dev/group: train
        sbridge.dev/group-size: "3"
    spec:
      schedulerName: sbridge
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "60"]
          resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 4}}
