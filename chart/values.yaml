slurm:
  # Where slurmrestd listens, such as https://slurm.example.org:6820. Required.
  url: ""
  # slurmctld's host or host:port, if pods cannot resolve the name by which Slurm knows it.
  controller: ""
  # The name of SlurmUser.
  user: slurm
  # A Secret in the release's namespace that holds the credential.
  secret: sbridge-slurm
  # Its entry: jwt.key for Slurm's HS256 key, or token for a token of SlurmUser.
  credential: jwt.key
  # Whether it also has ca.crt, the authority that signed slurmrestd's certificate.
  privateAuthority: false

# Any other setting, by the name of its variable. For example: {SBRIDGE_LOG_LEVEL: debug}
settings: {}
# A Secret whose entries are more such variables, for those that hold a password.
settingsSecret: ""

image:
  repository: sbridge
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2

tls:
  # More host names and IP addresses for the certificate: those by which Slurm's nodes reach the bridge.
  extraNames: []
  # A Secret of your own with tls.crt, tls.key and ca.crt, instead of the certificate that the chart issues.
  existingSecret: ""

spod:
  # The namespaces that queues name under `spod`. They must exist. The bridge may create pods only there.
  namespaces: []
  # The Service sbridge-api, through which spod and the hooks reach the bridge over TLS. Slurm's nodes need
  # NodePort or LoadBalancer, and its address in tls.extraNames.
  service:
    type: ClusterIP
    port: 8444
    nodePort: 0
    annotations: {}

crds:
  # Create the SlurmQueue and SlurmHold CRDs, unless someone else has. Uninstalling keeps them.
  install: true
  # Create a PodGroup CRD, if the cluster has none.
  podGroup: true

serviceMonitor:
  enabled: false
  labels: {}

networkPolicy:
  enabled: false
  # For each port, the NetworkPolicy peers that may reach it. An empty list means any.
  admissionFrom: []
  apiFrom: []
  httpFrom:
    - namespaceSelector: {}

resources:
  requests: {cpu: 250m, memory: 256Mi}

# The bridge cannot run on the nodes that it hands to Slurm, so the control plane is open to it.
tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
nodeSelector: {}
priorityClassName: system-cluster-critical
podAnnotations: {}
hostAliases: []
extraVolumes: []
extraVolumeMounts: []
