# Generated from the models by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: slurmholds.sbridge.dev
spec:
  group: sbridge.dev
  scope: Namespaced
  names:
    kind: SlurmHold
    singular: slurmhold
    plural: slurmholds
    categories:
    - sbridge
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Kind
      type: string
      jsonPath: .spec.workload.kind
    - name: Workload
      type: string
      jsonPath: .spec.workload.name
    - name: Job
      type: integer
      jsonPath: .spec.jobId
    - name: Reason
      type: string
      jsonPath: .spec.reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: Keeps a workload's new pods waiting after Slurm ended its job. `sbridge resume` deletes it.
        type: object
        required:
        - spec
        properties:
          spec:
            properties:
              workload:
                properties:
                  kind:
                    description: The workload's kind.
                    type: string
                  name:
                    description: The workload's name, in the hold's namespace.
                    type: string
                required:
                - kind
                - name
                type: object
                description: The workload whose new pods wait until this hold is deleted.
              jobId:
                description: The Slurm job whose end caused the hold.
                type: integer
              reason:
                description: How that job ended.
                type: string
            required:
            - workload
            type: object
