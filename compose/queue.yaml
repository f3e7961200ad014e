apiVersion: sbridge.dev/v1alpha1
kind: SlurmQueue
metadata:
  name: physics
spec:
  namespaces: [default]
  user: alice
  account: phys
  partition: pods
  allowedQos: [low, high]
