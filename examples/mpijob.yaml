# An MPIJob. The launcher is created once the workers are ready, and its room is held from the start.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: train
  annotations:
    sbridge.dev/queue: physics
spec:
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy: {cleanPodPolicy: Running}
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          schedulerName: sbridge
          containers:
            - name: main
              image: busybox
              command: [sleep, "60"]
              resources: {limits: {cpu: 1, memory: 1Gi}}
    Worker:
      replicas: 2
      template:
        spec:
          schedulerName: sbridge
          containers:
            - name: main
              image: busybox
              command: [sleep, "60"]
              resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 4}}
