# A PyTorchJob. The training operator needs no gang scheduling flag.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: train
  annotations:
    sbridge.dev/queue: physics
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template:
        spec:
          schedulerName: sbridge
          restartPolicy: Never
          containers:
            - name: pytorch
              image: busybox
              command: [sleep, "60"]
              resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 4}}
    Worker:
      replicas: 2
      template:
        spec:
          schedulerName: sbridge
          restartPolicy: Never
          containers:
            - name: pytorch
              image: busybox
              command: [sleep, "60"]
              resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 4}}
