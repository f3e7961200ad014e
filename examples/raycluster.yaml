# A RayCluster: the head and its workers are one gang. Each worker added later is a Slurm job of its own.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: ray
  annotations:
    sbridge.dev/queue: physics
spec:
  headGroupSpec:
    template:
      spec:
        schedulerName: sbridge
        containers:
          - name: main
            image: busybox
            command: [sleep, "60"]
            resources: {limits: {cpu: 1, memory: 1Gi}}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 2
      minReplicas: 2
      maxReplicas: 4
      template:
        spec:
          schedulerName: sbridge
          containers:
            - name: main
              image: busybox
              command: [sleep, "60"]
              resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 4}}
