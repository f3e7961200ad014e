# A Volcano Job. The master is created once the workers are ready, and its room is held from the start.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: train
spec:
  schedulerName: sbridge
  queue: physics
  minAvailable: 2
  tasks:
    - name: master
      replicas: 1
      dependsOn: {name: [worker]}
      policies:
        - {event: TaskCompleted, action: CompleteJob}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox
              command: [sleep, "60"]
              resources: {limits: {cpu: 1, memory: 1Gi}}
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox
              command: [sleep, "60"]
              resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 4}}
