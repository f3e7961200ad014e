# A RayJob. The submitter is a Slurm job of its own; without its template it goes to the default scheduler.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: train
  annotations:
    sbridge.dev/queue: physics
spec:
  entrypoint: python train.py
  shutdownAfterJobFinishes: true
  submitterPodTemplate:
    spec:
      schedulerName: sbridge
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "60"]
          resources: {limits: {cpu: 1, memory: 1Gi}}
  rayClusterSpec:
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
