# One pod. With admission installed, the annotation is enough and schedulerName may be left out.
apiVersion: v1
kind: Pod
metadata:
  name: train
  annotations:
    sbridge.dev/queue: physics
    sbridge.dev/time-limit: 2h
spec:
  schedulerName: sbridge
  restartPolicy: Never
  containers:
    - name: main
      image: busybox
      command: [sleep, "60"]
      resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 4}}
