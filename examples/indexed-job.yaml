# An Indexed Job that runs all its completions at once is a gang. Its deadline is the time limit.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  annotations:
    sbridge.dev/queue: physics
spec:
  completionMode: Indexed
  activeDeadlineSeconds: 5400
  parallelism: 3
  completions: 3
  template:
    spec:
      schedulerName: sbridge
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "60"]
          resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 4}}
