# Generated from reconciler/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: addonbindings.addonset.dev
spec:
  group: addonset.dev
  scope: Namespaced
  names:
    kind: AddonBinding
    listKind: AddonBindingList
    singular: addonbinding
    plural: addonbindings
    shortNames:
    - abind
    categories:
    - addons
  versions:
  - name: v1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Reachable
      type: string
      jsonPath: .status.conditions[?(@.type=="Reachable")].status
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: Shows the state of each set on the cluster of the same name. The controller writes it.
        type: object
        properties:
          apiVersion:
            type: string
            description: The API version.
          kind:
            type: string
            description: The kind.
          metadata:
            type: object
          status:
            description: The state of every set on one cluster. The controller can rebuild it from that cluster's
              ledgers.
            properties:
              conditions:
                description: The conditions Reachable and Ready.
                items:
                  description: One aspect of the state, in the form that Kubernetes uses everywhere.
                  properties:
                    type:
                      description: The name of the condition, such as Ready.
                      type: string
                    status:
                      description: Whether the condition holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause, as one word for programs to read.
                      type: string
                    message:
                      default: ''
                      description: The cause and the fix, for people to read.
                      type: string
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      type: integer
                      description: The generation of the spec that this condition describes.
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  type: object
                type: array
              sets:
                description: Each set on this cluster.
                items:
                  description: One set on this cluster.
                  properties:
                    name:
                      description: The set's name.
                      type: string
                    kind:
                      type: string
                      description: The set's kind. It is present only for a GlobalAddonSet.
                      enum:
                      - GlobalAddonSet
                    revision:
                      type: string
                      description: The revision that this cluster has, or is being upgraded to.
                    runs:
                      type: string
                      description: 'Under ApplyOnce: the earlier revision that this cluster really runs, if that
                        is still kept.'
                    revisionNumber:
                      type: integer
                      description: The number of the revision that this cluster runs.
                    phase:
                      enum:
                      - Waiting
                      - Progressing
                      - Ready
                      - Drifted
                      - Failed
                      type: string
                      description: The state of the set on this cluster.
                    reason:
                      description: The cause, as one word for programs to read.
                      type: string
                    message:
                      default: ''
                      description: Names the object, the cause, and the fix where one is known.
                      type: string
                    applied:
                      default: false
                      description: Whether every object of the revision has been applied.
                      type: boolean
                    retrying:
                      type: boolean
                      description: True while the controller retries a transient failure, for up to the set's timeout.
                        A rollout does not count the cluster as failed during that time.
                    observed:
                      type: string
                      description: A hash of the set's generation and request annotations that this entry describes.
                    inputs:
                      type: string
                      description: A hash of the cluster's own variables, values and patches that this entry describes.
                    noPods:
                      type: boolean
                      description: True if the set has workloads, but none of them runs a pod on this cluster. Ready
                        then does not show that the revision works.
                    images:
                      items:
                        type: string
                      type: array
                      description: The images of the set's workloads, as they were last seen on this cluster.
                    notApplied:
                      type: boolean
                      description: True if ApplyOnce has left an object as it was, although its manifest has changed.
                    checking:
                      type: boolean
                      description: True while the cluster is healthy, and the rollout's checks have not passed.
                    pruning:
                      type: boolean
                      description: True while deletions are due, or health has not been checked since. The cluster's
                        turn is not over.
                    awaitsRefresh:
                      type: boolean
                      description: True while a hard refresh waits for this cluster's turn.
                    unrecorded:
                      type: boolean
                      description: True if objects were updated while the ledger could not be written. All are then
                        applied again.
                    epoch:
                      type: integer
                      description: Present if the cluster is ahead of the set's history, as after a restore from
                        an older backup.
                    leaving:
                      enum:
                      - Selector
                      - Labels
                      - Deletion
                      type: string
                      description: Why the set is to be uninstalled from this cluster.
                    handingOver:
                      type: boolean
                      description: True while that uninstall waits for another set to take its workloads.
                    removable:
                      type: boolean
                      description: True once that uninstall waits for nothing but its turn and the removal limit.
                    remaining:
                      type: string
                      description: Some of the objects that the uninstall has yet to delete.
                    displaced:
                      type: string
                      description: Present once another management cluster has taken the set over on this cluster.
                    takingBack:
                      type: boolean
                      description: True while a request to take the set back waits for this cluster's turn.
                    duplicateOf:
                      type: string
                      description: The other name under which this cluster is registered, and gets the set.
                    resources:
                      description: The state of each source on this cluster.
                      items:
                        description: A source, as one cluster has it.
                        properties:
                          kind:
                            description: The kind of source.
                            type: string
                          name:
                            description: The source's name.
                            type: string
                          hash:
                            type: string
                            description: The hash of the content that was applied, or is being applied.
                          applied:
                            default: false
                            description: Whether every object of the source has been applied.
                            type: boolean
                          lastAppliedTime:
                            type: string
                            description: When this content was applied.
                            format: date-time
                          version:
                            type: string
                            description: The version, tag or ref of the source that was last applied whole on this
                              cluster.
                        required:
                        - kind
                        - name
                        type: object
                      type: array
                  required:
                  - name
                  - phase
                  - reason
                  type: object
                type: array
            type: object
