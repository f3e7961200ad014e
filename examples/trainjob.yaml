# A Kubeflow TrainJob. The initializer is a Slurm job of its own, so no GPU waits for the download.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata:
  name: slurm
spec:
  mlPolicy: {numNodes: 1}
  template:
    spec:
      replicatedJobs:
        - name: dataset-initializer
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
        - name: node
          dependsOn:
            - {name: dataset-initializer, status: Complete}
          template:
            metadata:
              labels:
                trainer.kubeflow.org/trainjob-ancestor-step: trainer
            spec:
              template:
                spec:
                  schedulerName: sbridge
                  restartPolicy: Never
                  containers:
                    - name: node
                      image: busybox
                      command: [sleep, "60"]
                      resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 4}}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: train
  annotations:
    sbridge.dev/queue: physics
spec:
  runtimeRef: {kind: TrainingRuntime, name: slurm}
  trainer: {numNodes: 3}
