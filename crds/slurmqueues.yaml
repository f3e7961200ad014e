# Generated from the models by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: slurmqueues.sbridge.dev
spec:
  group: sbridge.dev
  scope: Cluster
  names:
    kind: SlurmQueue
    singular: slurmqueue
    plural: slurmqueues
    categories:
    - sbridge
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: User
      type: string
      jsonPath: .spec.user
    - name: Account
      type: string
      jsonPath: .spec.account
    - name: Partition
      type: string
      jsonPath: .spec.partition
    - name: QoS
      type: string
      jsonPath: .spec.qos
      priority: 1
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Pending
      type: integer
      jsonPath: .status.pending
    - name: Running
      type: integer
      jsonPath: .status.running
    - name: FairShare
      type: number
      jsonPath: .status.fairShare.factor
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: Who may run pods through Slurm, and whom Slurm charges for them.
        type: object
        required:
        - spec
        properties:
          spec:
            properties:
              namespaces:
                description: The namespaces that may use this queue. None by default.
                items:
                  type: string
                type: array
              user:
                description: The Slurm user who is charged. Never root or SlurmUser.
                maxLength: 128
                pattern: ^[A-Za-z0-9_][A-Za-z0-9_.@-]*$
                type: string
              serviceAccounts:
                description: Service accounts whose pods are charged to another user.
                items:
                  properties:
                    namespace:
                      description: The service account's namespace.
                      type: string
                    name:
                      description: The service account's name.
                      type: string
                    user:
                      description: The Slurm user who is charged for its pods.
                      maxLength: 128
                      pattern: ^[A-Za-z0-9_][A-Za-z0-9_.@-]*$
                      type: string
                  required:
                  - namespace
                  - name
                  - user
                  type: object
                type: array
              account:
                description: The Slurm account that is charged.
                maxLength: 128
                pattern: ^[A-Za-z0-9_][A-Za-z0-9_.@-]*$
                type: string
              partition:
                description: The Slurm partition in which gangs run.
                maxLength: 128
                pattern: ^[A-Za-z0-9_][A-Za-z0-9_.@-]*$
                type: string
              qos:
                description: The QoS of a gang that names none. By default, the association's.
                maxLength: 128
                pattern: ^[A-Za-z0-9_][A-Za-z0-9_.@-]*$
                type: string
              allowedQos:
                description: What a gang may ask for instead.
                items:
                  maxLength: 128
                  pattern: ^[A-Za-z0-9_][A-Za-z0-9_.@-]*$
                  type: string
                type: array
              timeLimit:
                description: The time limit of a gang that states none. By default, the partition's.
                x-kubernetes-int-or-string: true
              defaultMemory:
                default: 256Mi
                description: What a pod that requests no memory is charged. One that requests no CPU is charged
                  one.
                x-kubernetes-int-or-string: true
              replacementWait:
                default: 2m
                description: How long the seat of a lost member waits for a replacement before the gang is released.
                x-kubernetes-int-or-string: true
              stageWait:
                default: 15m
                description: How long a gang whose pods are created in steps holds its allocation for the next step.
                x-kubernetes-int-or-string: true
              spod:
                properties:
                  namespace:
                    description: Where the pods are created. Keep tenants out of it.
                    maxLength: 63
                    pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                    type: string
                  hostPaths:
                    description: The host paths that pods may mount.
                    items:
                      properties:
                        path:
                          description: A directory of the node. Pods mount exactly this path, and nothing below
                            it by itself.
                          maxLength: 4096
                          pattern: ^/
                          type: string
                        readOnly:
                          default: false
                          description: Pods may only read it.
                          type: boolean
                      required:
                      - path
                      type: object
                    type: array
                  volumeClaims:
                    description: The PersistentVolumeClaims that pods may mount.
                    items:
                      type: string
                    type: array
                  secrets:
                    description: The Secrets that pods may read, or pull images with.
                    items:
                      type: string
                    type: array
                  configMaps:
                    description: The ConfigMaps that pods may read.
                    items:
                      type: string
                    type: array
                  metadataKeys:
                    default:
                    - app
                    description: The labels and annotations that a template may set.
                    items:
                      type: string
                    type: array
                  trustImageGroups:
                    default: false
                    description: Allow host paths and claims on nodes whose runtime adds the groups in the image's
                      /etc/group.
                    type: boolean
                required:
                - namespace
                type: object
                description: Lets any user's batch job in this account and partition spawn pods.
              idle:
                properties:
                  threshold:
                    default: 2
                    description: The utilisation, in percent, under which a GPU is idle.
                    exclusiveMinimum: true
                    maximum: 100
                    type: number
                    minimum: 0
                  after:
                    default: 45m
                    description: How long all of a workload's GPUs must be idle before it is warned.
                    x-kubernetes-int-or-string: true
                  timeToSave:
                    default: 15m
                    description: How long after the warning it is stopped.
                    x-kubernetes-int-or-string: true
                  dryRun:
                    default: false
                    description: Only say what would be stopped.
                    type: boolean
                  exempt:
                    description: 'What is never stopped: each a `namespace`, or a `namespace/kind/name`.'
                    items:
                      pattern: ^[^/]+(/[^/]+/[^/]+)?$
                      type: string
                    type: array
                type: object
                description: Stop workloads whose GPUs are idle. Off unless set; `{}` takes the defaults.
            required:
            - user
            - account
            - partition
            type: object
          status:
            properties:
              conditions:
                description: '`Ready` says whether Slurm knows the queue''s users, account, partition and QoS.'
                items:
                  properties:
                    type:
                      description: What the condition is about.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause, in one word.
                      type: string
                    message:
                      description: The cause, in a sentence.
                      type: string
                    lastTransitionTime:
                      description: When `status` last changed.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that was checked.
                      type: integer
                  required:
                  - type
                  - status
                  - reason
                  type: object
                type: array
              pending:
                description: Gangs that wait for members, for Slurm or for their binding.
                type: integer
              running:
                description: Gangs whose pods are bound.
                type: integer
              fairShare:
                properties:
                  entitlement:
                    description: The fraction of the cluster that the account's shares entitle it to.
                    type: number
                  use:
                    description: The account's fraction of recent use, by pods and batch jobs.
                    type: number
                  factor:
                    description: The fair-share factor of the queue's user, from 0 to 1. The higher, the sooner
                      its jobs start.
                    type: number
                required:
                - entitlement
                - use
                type: object
                description: Where the account stands in Slurm's fair-share tree.
            type: object
