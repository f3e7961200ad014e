# A Polyaxonfile, for `polyaxon run -f`. A distributed run becomes a PyTorchJob, which is one gang.
version: 1.1
kind: component
name: train
run:
  kind: pytorchjob
  master:
    replicas: 1
    environment:
      schedulerName: sbridge
      annotations:
        sbridge.dev/queue: physics
    container:
      image: busybox
      command: [sleep, "60"]
      resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 4}}
  worker:
    replicas: 2
    environment:
      schedulerName: sbridge
      annotations:
        sbridge.dev/queue: physics
    container:
      image: busybox
      command: [sleep, "60"]
      resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 4}}
