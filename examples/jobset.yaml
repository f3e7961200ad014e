# A JobSet. The launcher is created once the workers are ready, and its room is held from the start.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
  annotations:
    sbridge.dev/queue: physics
spec:
  successPolicy: {operator: All, targetReplicatedJobs: [launcher]}
  replicatedJobs:
    - name: workers
      replicas: 2
      template:
        spec:
          completionMode: Indexed
          parallelism: 2
          completions: 2
          template:
            spec:
              schedulerName: sbridge
              restartPolicy: Never
              containers:
                - name: main
                  image: busybox
                  command: [sleep, "60"]
                  resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 4}}
    - name: launcher
      dependsOn:
        - {name: workers, status: Ready}
      template:
        spec:
          template:
            spec:
              schedulerName: sbridge
              restartPolicy: Never
              containers:
                - name: main
                  image: busybox
                  command: [sleep, "60"]
                  resources: {limits: {cpu: 1, memory: 1Gi}}
