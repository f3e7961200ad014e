# A StatefulSet is a gang if its pods start in parallel.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: serve
  annotations:
    sbridge.dev/queue: physics
spec:
  podManagementPolicy: Parallel
  replicas: 3
  serviceName: serve
  selector:
    matchLabels: {app: serve}
  template:
    metadata:
      labels: {app: serve}
    spec:
      schedulerName: sbridge
      containers:
        - name: main
          image: busybox
          command: [sleep, "60"]
          resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 4}}
