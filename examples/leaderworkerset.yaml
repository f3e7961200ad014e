# A LeaderWorkerSet: two gangs of a leader and a worker, each a Slurm job.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: serve
  annotations:
    sbridge.dev/queue: physics
spec:
  replicas: 2
  startupPolicy: LeaderReady
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      spec:
        schedulerName: sbridge
        containers:
          - name: main
            image: busybox
            command: [sleep, "60"]
            resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 4}}
