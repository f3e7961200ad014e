apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
nodes:
  - role: control-plane
  - role: worker
    labels: {sbridge.dev/managed: "true"}
  - role: worker
    labels: {sbridge.dev/managed: "true"}
