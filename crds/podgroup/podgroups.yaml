# For clusters that have no coscheduling PodGroup. Where another project installed one, keep that one
# and leave this folder out: kubectl apply -f crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.x-k8s.io
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names:
    kind: PodGroup
    singular: podgroup
    plural: podgroups
    shortNames: [pg, pgs]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Phase, type: string, jsonPath: .status.phase}
    - {name: MinMember, type: integer, jsonPath: .spec.minMember}
    - {name: Running, type: integer, jsonPath: .status.running}
    - {name: Succeeded, type: integer, jsonPath: .status.succeeded}
    - {name: Failed, type: integer, jsonPath: .status.failed}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: Pods that start together. A pod joins with the label scheduling.x-k8s.io/pod-group.
        type: object
        properties:
          spec:
            type: object
            properties:
              minMember:
                description: How many pods must exist before any of them starts.
                type: integer
                format: int32
                minimum: 1
              minResources:
                description: What those pods need in all.
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
              scheduleTimeoutSeconds:
                description: How long a scheduler that reserves nodes pod by pod waits for the rest.
                type: integer
                format: int32
          status:
            type: object
            properties:
              phase:
                description: Where the group stands, such as Pending, Scheduling, Running, Finished or Failed.
                type: string
              occupiedBy:
                description: The workload whose pods are in the group.
                type: string
              running:
                description: Members that run.
                type: integer
                format: int32
              succeeded:
                description: Members that have succeeded.
                type: integer
                format: int32
              failed:
                description: Members that have failed.
                type: integer
                format: int32
              scheduleStartTime:
                description: When a scheduler first looked at the group.
                type: string
                format: date-time
