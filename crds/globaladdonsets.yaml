# Generated from reconciler/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: globaladdonsets.addonset.dev
  labels:
    clusterctl.cluster.x-k8s.io: ''
    clusterctl.cluster.x-k8s.io/move-hierarchy: ''
spec:
  group: addonset.dev
  scope: Cluster
  names:
    kind: GlobalAddonSet
    listKind: GlobalAddonSetList
    singular: globaladdonset
    plural: globaladdonsets
    shortNames:
    - gaset
    categories:
    - addons
  versions:
  - name: v1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Strategy
      type: string
      jsonPath: .spec.strategy
    - name: Revision
      type: string
      jsonPath: .status.revision
    - name: Matched
      type: integer
      jsonPath: .status.clusters.matched
    - name: Applied
      type: integer
      jsonPath: .status.clusters.applied
    - name: Ready
      type: integer
      jsonPath: .status.clusters.ready
    - name: Failed
      type: integer
      jsonPath: .status.clusters.failed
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
        description: Puts addons on the clusters of many namespaces.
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
          spec:
            description: Which clusters, in which namespaces, get which addons, and how.
            properties:
              clusterSelector:
                description: The clusters that get this set, by their labels.
                properties:
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                    description: Labels that must all be present, with these values.
                    maxProperties: 64
                    type: object
                  matchExpressions:
                    description: Tests that must all pass.
                    items:
                      description: A test of one label.
                      properties:
                        key:
                          description: The label's key.
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        operator:
                          description: How the label is tested.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                            type: string
                          maxItems: 1000
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                    maxItems: 64
                    type: array
                type: object
                x-kubernetes-validations:
                - message: 'a selector must not be empty: give matchLabels or matchExpressions'
                  rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) &&
                    size(self.matchExpressions) > 0)
                - message: each key of matchLabels must be a label name, such as env or example.com/ring
                  rule: '!has(self.matchLabels) || self.matchLabels.all(key, key.matches(''^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$''))'
              strategy:
                default: ApplyOnce
                description: ApplyOnce creates what is missing, once, and ignores later edits. UpgradeOnChange applies
                  every edit of the sources. Reconcile is an alias of UpgradeOnChange.
                enum:
                - ApplyOnce
                - UpgradeOnChange
                - Reconcile
                type: string
              resources:
                description: The sources of the manifests.
                items:
                  description: One source of manifests.
                  properties:
                    kind:
                      description: The kind of source.
                      enum:
                      - ConfigMap
                      - Secret
                      - HelmChart
                      - OCIArtifact
                      - GitRepository
                      type: string
                    name:
                      description: The name of the ConfigMap or Secret. For a chart, this is the release name. For
                        other sources, it only identifies the source in status.
                      maxLength: 253
                      minLength: 1
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    chart:
                      description: 'A Helm chart: in an OCI registry, an HTTP chart repository, or a folder of Git
                        or of an artifact.'
                      properties:
                        secretRef:
                          description: 'A Secret with credentials: .dockerconfigjson, username and password, or
                            bearerToken. If it has a ca.crt, that authority is trusted too.'
                          properties:
                            name:
                              description: The Secret's name.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - name
                          type: object
                        certSecretRef:
                          description: A Secret whose ca.crt is a private certificate authority to trust.
                          properties:
                            name:
                              description: The Secret's name.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - name
                          type: object
                        insecure:
                          default: false
                          description: Use plain HTTP. This never turns off certificate verification.
                          type: boolean
                        url:
                          description: oci://HOST/PATH/CHART, or the URL of a chart repository. With path, the URL
                            of a Git repository or of an OCI artifact.
                          maxLength: 1024
                          pattern: ^(oci|https?)://\S+$
                          type: string
                        path:
                          maxLength: 1024
                          minLength: 1
                          type: string
                          description: The chart's folder in the Git repository or OCI artifact at url. Write a
                            dot for the top folder.
                        ref:
                          maxLength: 256
                          minLength: 1
                          type: string
                          description: 'For a chart in a Git repository: a branch, a tag or a full commit hash.
                            Defaults to HEAD.'
                        name:
                          maxLength: 253
                          type: string
                          description: The chart's name in an HTTP repository. Defaults to the resource's name,
                            or else the last part of the URL.
                        version:
                          maxLength: 256
                          type: string
                          description: An exact version, a semver range, any OCI tag, or a digest. Defaults to the
                            newest release.
                        digest:
                          pattern: ^sha256:[0-9a-f]{64}$
                          type: string
                          description: The chart's digest. It overrides version.
                        values:
                          description: Values for the chart. They override those of valuesFrom. Variables are replaced
                            in them.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        valuesFrom:
                          description: Values from ConfigMaps and Secrets. Later entries override earlier ones.
                          items:
                            description: Chart values held in a ConfigMap or Secret.
                            properties:
                              kind:
                                description: The kind of the object.
                                enum:
                                - ConfigMap
                                - Secret
                                type: string
                              name:
                                description: The object's name. It may contain ${CLUSTER_NAME}, ${CLUSTER_NAMESPACE},
                                  and variables that have value or fromCluster.
                                maxLength: 253
                                minLength: 1
                                type: string
                              key:
                                default: values.yaml
                                description: The key that holds the values, as YAML.
                                type: string
                              optional:
                                default: false
                                description: Continue without these values if the object or the key is missing.
                                type: boolean
                            required:
                            - kind
                            - name
                            type: object
                          maxItems: 32
                          type: array
                        overrides:
                          description: Values for the clusters with certain labels. Every entry that matches applies,
                            in order, after values.
                          items:
                            description: Chart values for some clusters. An edit of them goes through the rollout's
                              stages.
                            properties:
                              when:
                                description: The clusters that an override applies to.
                                properties:
                                  clusterSelector:
                                    description: Apply the override only on the clusters that match this selector.
                                    properties:
                                      matchLabels:
                                        additionalProperties:
                                          maxLength: 63
                                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                          type: string
                                        description: Labels that must all be present, with these values.
                                        maxProperties: 64
                                        type: object
                                      matchExpressions:
                                        description: Tests that must all pass.
                                        items:
                                          description: A test of one label.
                                          properties:
                                            key:
                                              description: The label's key.
                                              maxLength: 317
                                              pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                              type: string
                                            operator:
                                              description: How the label is tested.
                                              enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                              type: string
                                            values:
                                              description: The values for In and NotIn.
                                              items:
                                                maxLength: 63
                                                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                                type: string
                                              maxItems: 1000
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                          x-kubernetes-validations:
                                          - message: In and NotIn need values; Exists and DoesNotExist take none
                                            rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values)
                                              > 0)
                                        maxItems: 64
                                        type: array
                                    type: object
                                    x-kubernetes-validations:
                                    - message: 'a selector must not be empty: give matchLabels or matchExpressions'
                                      rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions)
                                        && size(self.matchExpressions) > 0)
                                    - message: each key of matchLabels must be a label name, such as env or example.com/ring
                                      rule: '!has(self.matchLabels) || self.matchLabels.all(key, key.matches(''^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$''))'
                                required:
                                - clusterSelector
                                type: object
                              values:
                                description: Values for these clusters. They override those of this entry's valuesFrom.
                                  Variables are replaced in them.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              valuesFrom:
                                description: Values from ConfigMaps and Secrets. Later entries override earlier
                                  ones.
                                items:
                                  description: Chart values held in a ConfigMap or Secret.
                                  properties:
                                    kind:
                                      description: The kind of the object.
                                      enum:
                                      - ConfigMap
                                      - Secret
                                      type: string
                                    name:
                                      description: The object's name. It may contain ${CLUSTER_NAME}, ${CLUSTER_NAMESPACE},
                                        and variables that have value or fromCluster.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    key:
                                      default: values.yaml
                                      description: The key that holds the values, as YAML.
                                      type: string
                                    optional:
                                      default: false
                                      description: Continue without these values if the object or the key is missing.
                                      type: boolean
                                  required:
                                  - kind
                                  - name
                                  type: object
                                maxItems: 32
                                type: array
                            required:
                            - when
                            type: object
                          maxItems: 32
                          type: array
                        verify:
                          description: The content is applied only if one of these keys has signed it with cosign.
                          properties:
                            publicKey:
                              maxLength: 8192
                              type: string
                              description: A public key in PEM form, as in cosign.pub.
                            secretRef:
                              description: A Secret with a public key in each entry whose name ends in .pub.
                              properties:
                                name:
                                  description: The Secret's name.
                                  maxLength: 253
                                  minLength: 1
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                              required:
                              - name
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: give publicKey or secretRef
                            rule: has(self.publicKey) || has(self.secretRef)
                      required:
                      - url
                      type: object
                      x-kubernetes-validations:
                      - message: put credentials in secretRef, not in the URL
                        rule: '!self.url.matches(''^[a-z]+://[^/]*@'')'
                      - message: 'an http:// URL needs insecure: true'
                        rule: '!self.url.startsWith(''http://'') || self.insecure'
                      - message: verify needs an oci:// URL
                        rule: '!has(self.verify) || self.url.startsWith(''oci://'')'
                      - message: ref needs path, and the URL of a Git repository
                        rule: '!has(self.ref) || (has(self.path) && !self.url.startsWith(''oci://''))'
                      - message: a chart in a Git repository is chosen by ref, not by version or digest
                        rule: '!has(self.path) || self.url.startsWith(''oci://'') || !(has(self.version) || has(self.digest))'
                    artifact:
                      description: Manifests in an OCI artifact, as `flux push artifact` and `oras push` publish
                        them.
                      properties:
                        secretRef:
                          description: 'A Secret with credentials: .dockerconfigjson, username and password, or
                            bearerToken. If it has a ca.crt, that authority is trusted too.'
                          properties:
                            name:
                              description: The Secret's name.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - name
                          type: object
                        certSecretRef:
                          description: A Secret whose ca.crt is a private certificate authority to trust.
                          properties:
                            name:
                              description: The Secret's name.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - name
                          type: object
                        insecure:
                          default: false
                          description: Use plain HTTP. This never turns off certificate verification.
                          type: boolean
                        url:
                          description: The artifact's repository, as oci://HOST/PATH.
                          maxLength: 1024
                          pattern: ^oci://\S+$
                          type: string
                        tag:
                          maxLength: 128
                          type: string
                          description: The artifact's tag. Defaults to latest.
                        digest:
                          pattern: ^sha256:[0-9a-f]{64}$
                          type: string
                          description: The artifact's digest. It overrides tag.
                        path:
                          default: ''
                          description: The folder or file to read. A folder with a kustomization.yaml is built with
                            kustomize.
                          maxLength: 1024
                          type: string
                        verify:
                          description: The content is applied only if one of these keys has signed it with cosign.
                          properties:
                            publicKey:
                              maxLength: 8192
                              type: string
                              description: A public key in PEM form, as in cosign.pub.
                            secretRef:
                              description: A Secret with a public key in each entry whose name ends in .pub.
                              properties:
                                name:
                                  description: The Secret's name.
                                  maxLength: 253
                                  minLength: 1
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                              required:
                              - name
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: give publicKey or secretRef
                            rule: has(self.publicKey) || has(self.secretRef)
                      required:
                      - url
                      type: object
                      x-kubernetes-validations:
                      - message: put credentials in secretRef, not in the URL
                        rule: '!self.url.matches(''^[a-z]+://[^/]*@'')'
                    git:
                      description: A folder of a Git repository.
                      properties:
                        secretRef:
                          description: 'A Secret with credentials: .dockerconfigjson, username and password, or
                            bearerToken. If it has a ca.crt, that authority is trusted too.'
                          properties:
                            name:
                              description: The Secret's name.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - name
                          type: object
                        certSecretRef:
                          description: A Secret whose ca.crt is a private certificate authority to trust.
                          properties:
                            name:
                              description: The Secret's name.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - name
                          type: object
                        insecure:
                          default: false
                          description: Use plain HTTP. This never turns off certificate verification.
                          type: boolean
                        url:
                          description: The repository's HTTPS URL.
                          maxLength: 1024
                          pattern: ^https?://\S+$
                          type: string
                        ref:
                          default: HEAD
                          description: A branch, a tag, a full commit hash, or HEAD.
                          maxLength: 256
                          minLength: 1
                          type: string
                        path:
                          default: ''
                          description: The folder or file to read. A folder with a kustomization.yaml is built with
                            kustomize.
                          maxLength: 1024
                          type: string
                      required:
                      - url
                      type: object
                      x-kubernetes-validations:
                      - message: put credentials in secretRef, not in the URL
                        rule: '!self.url.matches(''^[a-z]+://[^/]*@'')'
                      - message: 'an http:// URL needs insecure: true'
                        rule: '!self.url.startsWith(''http://'') || self.insecure'
                    refresh:
                      description: When the controller checks whether a tag, a version range or a branch has moved.
                      properties:
                        policy:
                          default: IfNotPresent
                          description: IfNotPresent keeps the first digest until you run `addonset refresh`. Always
                            checks for a new digest at each interval.
                          enum:
                          - IfNotPresent
                          - Always
                          type: string
                        interval:
                          default: 1m
                          description: How often the policy Always checks for a new digest.
                          maxLength: 24
                          pattern: ^(0|(([0-9]+(?:\.[0-9]+)?)(ms|s|m|h))+)$
                          type: string
                        hard:
                          default: false
                          description: Also render the chart again at each interval. Use this for a chart whose
                            lookup results change.
                          type: boolean
                      type: object
                  required:
                  - kind
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: kind HelmChart, and no other, needs chart
                    rule: (self.kind == 'HelmChart') == has(self.chart)
                  - message: kind OCIArtifact, and no other, needs artifact
                    rule: (self.kind == 'OCIArtifact') == has(self.artifact)
                  - message: kind GitRepository, and no other, needs git
                    rule: (self.kind == 'GitRepository') == has(self.git)
                  - message: a ConfigMap or Secret is watched and needs no refresh
                    rule: '!has(self.refresh) || !(self.kind in [''ConfigMap'', ''Secret''])'
                  - message: a chart's name is its release name, which Helm limits to 53 characters
                    rule: self.kind != 'HelmChart' || size(self.name) <= 53
                maxItems: 100
                type: array
              targetNamespace:
                default: default
                description: The namespace for objects whose manifests give none. It is also the release namespace
                  of charts.
                maxLength: 63
                minLength: 1
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              suspend:
                default: false
                description: While this is true, the set changes nothing on any cluster.
                type: boolean
              prune:
                default: false
                description: Delete objects that have been removed from the sources.
                type: boolean
              pruneDelay:
                default: 10s
                description: How long pruning and uninstalling wait, so that an object can move between sets in
                  two edits.
                maxLength: 24
                pattern: ^(0|(([0-9]+(?:\.[0-9]+)?)(ms|s|m|h))+)$
                type: string
              deletionPolicy:
                default: Orphan
                description: What happens to the objects when the set is deleted.
                enum:
                - Orphan
                - Delete
                type: string
              onUnmatch:
                default: Orphan
                description: What happens to the objects when a cluster stops matching.
                enum:
                - Orphan
                - Delete
                type: string
              removalLimit:
                description: How much may be deleted without `addonset rollout approve --removal`. A key that is
                  left out comes from the controller's --removal-limit. If that gives none either, it has its default
                  in a set with a rollout, and in an empty removalLimit.
                properties:
                  clusters:
                    x-kubernetes-int-or-string: true
                    maxLength: 16
                    description: How many clusters the set may be uninstalled from within an hour, as a number or
                      as a percentage of the clusters that had it. Defaults to 25%.
                    minimum: 0
                    pattern: ^(100|[1-9][0-9]|[0-9])%$
                  objects:
                    x-kubernetes-int-or-string: true
                    maxLength: 16
                    description: 'How far one revision may shrink the set on a cluster: deleted objects minus created
                      ones, as a number or a percentage. Up to three always pass, unless no workload would be left.
                      Defaults to 50%.'
                    minimum: 0
                    pattern: ^(100|[1-9][0-9]|[0-9])%$
                type: object
              drift:
                description: What to do when a live object no longer equals its manifest.
                properties:
                  policy:
                    default: Ignore
                    description: Ignore leaves drift until the next upgrade. Report shows it in status. Repair restores
                      the object.
                    enum:
                    - Ignore
                    - Report
                    - Repair
                    type: string
                  interval:
                    maxLength: 24
                    pattern: ^(0|(([0-9]+(?:\.[0-9]+)?)(ms|s|m|h))+)$
                    type: string
                    description: Poll at this interval instead of watching. Polling keeps no watch connections open.
                type: object
              ignoreDifferences:
                description: Fields that keep their live value. The rules have the same shape as Argo CD's.
                items:
                  description: Fields that keep their live value, both when comparing and when writing.
                  properties:
                    group:
                      type: string
                      description: The API group, such as apps. The core group is the empty string.
                    kind:
                      type: string
                      description: The kind, such as Deployment.
                    namespace:
                      type: string
                      description: The object's namespace.
                    name:
                      type: string
                      description: The object's name.
                    jsonPointers:
                      description: Fields as JSON Pointers, such as /spec/replicas.
                      items:
                        maxLength: 1024
                        pattern: ^/
                        type: string
                      maxItems: 100
                      type: array
                    jqPathExpressions:
                      description: Fields as jq paths, such as .spec.template.spec.containers[].image.
                      items:
                        maxLength: 4096
                        minLength: 1
                        type: string
                      maxItems: 100
                      type: array
                    managedFieldsManagers:
                      description: Field managers. Every field that one of them owns is ignored.
                      items:
                        type: string
                      maxItems: 100
                      type: array
                  type: object
                maxItems: 100
                type: array
              immutableChanges:
                default: Fail
                description: What happens when an immutable field changes. Fail reports an error. Auto recreates
                  the object if that is safe.
                enum:
                - Fail
                - Auto
                type: string
              recreate:
                description: Objects to recreate when an immutable field changes. These rules override immutableChanges.
                items:
                  description: Objects that are deleted and created again when an immutable field changes.
                  properties:
                    group:
                      type: string
                      description: The API group, such as apps. The core group is the empty string.
                    kind:
                      type: string
                      description: The kind, such as Deployment.
                    namespace:
                      type: string
                      description: The object's namespace.
                    name:
                      type: string
                      description: The object's name.
                    cascade:
                      default: Orphan
                      description: What happens to dependants, such as pods. Orphan keeps them running. Background
                        deletes them while the new object is created. Foreground deletes them first.
                      enum:
                      - Orphan
                      - Background
                      - Foreground
                      type: string
                  type: object
                maxItems: 100
                type: array
              variables:
                items:
                  description: A value for ${NAME}, from exactly one of value, fromCluster, fromConfigMap and fromSecret.
                  oneOf:
                  - required:
                    - value
                  - required:
                    - fromCluster
                  - required:
                    - fromConfigMap
                  - required:
                    - fromSecret
                  properties:
                    name:
                      description: The NAME in ${NAME}. Only declared names are replaced. Write $${NAME} for a literal
                        ${NAME}.
                      maxLength: 128
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                      type: string
                    value:
                      description: A literal value.
                      x-kubernetes-preserve-unknown-fields: true
                    fromCluster:
                      maxLength: 1024
                      pattern: ^/
                      type: string
                      description: A JSON Pointer into the Cluster object, or into the metadata of a cluster's Secret.
                    fromConfigMap:
                      description: One key of a ConfigMap.
                      properties:
                        name:
                          description: The object's name. It may contain ${CLUSTER_NAME} and ${CLUSTER_NAMESPACE}.
                          maxLength: 253
                          minLength: 1
                          type: string
                        key:
                          description: The key that holds the value.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - name
                      - key
                      type: object
                    fromSecret:
                      description: One key of a Secret, which must have opted in.
                      properties:
                        name:
                          description: The object's name. It may contain ${CLUSTER_NAME} and ${CLUSTER_NAMESPACE}.
                          maxLength: 253
                          minLength: 1
                          type: string
                        key:
                          description: The key that holds the value.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - name
                      - key
                      type: object
                    default:
                      description: The value to use if the field, object or key is missing.
                      x-kubernetes-preserve-unknown-fields: true
                    type:
                      default: string
                      description: The type of a field whose whole value is ${NAME}.
                      enum:
                      - string
                      - integer
                      - boolean
                      - json
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 200
                type: array
                description: Values for ${NAME}. If this field is present, CLUSTER_NAME and CLUSTER_NAMESPACE are
                  also defined.
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              patches:
                description: Changes to the manifests, applied in order.
                items:
                  description: A change to the manifests, made before hooks and waves are read.
                  properties:
                    target:
                      description: The objects that a rule applies to. A key that is omitted, or is `*`, matches
                        everything.
                      properties:
                        group:
                          type: string
                          description: The API group, such as apps. The core group is the empty string.
                        kind:
                          type: string
                          description: The kind, such as Deployment.
                        namespace:
                          type: string
                          description: The object's namespace.
                        name:
                          type: string
                          description: The object's name.
                      type: object
                    clusterSelector:
                      description: Apply the patch only on the clusters that match this selector.
                      properties:
                        matchLabels:
                          additionalProperties:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                            type: string
                          description: Labels that must all be present, with these values.
                          maxProperties: 64
                          type: object
                        matchExpressions:
                          description: Tests that must all pass.
                          items:
                            description: A test of one label.
                            properties:
                              key:
                                description: The label's key.
                                maxLength: 317
                                pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                type: string
                              operator:
                                description: How the label is tested.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: The values for In and NotIn.
                                items:
                                  maxLength: 63
                                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                  type: string
                                maxItems: 1000
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: In and NotIn need values; Exists and DoesNotExist take none
                              rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values)
                                > 0)
                          maxItems: 64
                          type: array
                      type: object
                      x-kubernetes-validations:
                      - message: 'a selector must not be empty: give matchLabels or matchExpressions'
                        rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions)
                          && size(self.matchExpressions) > 0)
                      - message: each key of matchLabels must be a label name, such as env or example.com/ring
                        rule: '!has(self.matchLabels) || self.matchLabels.all(key, key.matches(''^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$''))'
                    patch:
                      description: A strategic merge patch, or a JSON Patch list, as YAML or JSON.
                      maxLength: 262144
                      minLength: 1
                      type: string
                  required:
                  - target
                  - patch
                  type: object
                maxItems: 100
                type: array
              dependsOn:
                description: Sets that must be on each cluster before this one is applied there.
                items:
                  description: Another set that must be on a cluster before this one is applied there.
                  properties:
                    name:
                      description: The set's name.
                      maxLength: 253
                      minLength: 1
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    kind:
                      enum:
                      - AddonSet
                      - GlobalAddonSet
                      type: string
                      description: The set's kind. Defaults to the kind of the set that depends on it.
                    for:
                      default: Ready
                      description: Ready waits until the set is healthy. Applied waits only until its objects are
                        applied.
                      enum:
                      - Ready
                      - Applied
                      type: string
                    optional:
                      default: false
                      description: Wait for the set only on the clusters that its own selector matches.
                      type: boolean
                  required:
                  - name
                  type: object
                maxItems: 100
                type: array
              healthChecks:
                description: Objects outside the set that must be healthy before it is Ready.
                items:
                  description: An object outside the set that must be healthy too, such as one that its operator
                    makes.
                  properties:
                    group:
                      default: ''
                      description: The API group. Empty for the core group.
                      maxLength: 253
                      pattern: ^[-a-z0-9.]*$
                      type: string
                    kind:
                      description: The object's kind.
                      maxLength: 63
                      minLength: 1
                      type: string
                    namespace:
                      maxLength: 63
                      minLength: 1
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                      description: The object's namespace. Defaults to targetNamespace.
                    name:
                      description: The object's name.
                      maxLength: 253
                      minLength: 1
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 100
                type: array
              healthCheckExprs:
                description: Rules for the health of kinds, in the same shape as Flux's. They override the built-in
                  rules.
                items:
                  description: How to tell the health of a kind, in CEL. The object's top-level fields are variables,
                    and the set's variables are vars.NAME. The first of inProgress, failed and current that is true
                    decides.
                  properties:
                    apiVersion:
                      description: The group and version, such as ceph.rook.io/v1. The rule covers every version
                        of the group.
                      maxLength: 317
                      pattern: ^([a-z0-9][-a-z0-9.]*/[a-z0-9]+|v[0-9][a-z0-9]*)$
                      type: string
                    kind:
                      default: ''
                      description: The kind. Without it, the rule covers each kind of the group that has no rule
                        of its own here.
                      maxLength: 63
                      type: string
                    current:
                      description: True when the object is healthy.
                      maxLength: 4096
                      minLength: 1
                      type: string
                    inProgress:
                      default: ''
                      description: True while the object is still changing.
                      maxLength: 4096
                      type: string
                    failed:
                      default: ''
                      description: True when the object has failed, so that waiting for the timeout is of no use.
                      maxLength: 4096
                      type: string
                  required:
                  - apiVersion
                  - current
                  type: object
                maxItems: 100
                type: array
              restartOnChange:
                default: false
                description: Restart a workload's pods when it uses a ConfigMap or Secret of this set, and that
                  object's data changes. A workload from a remote source also restarts when the source's digest
                  changes.
                type: boolean
              serviceAccount:
                description: The ServiceAccount that the controller impersonates on each workload cluster.
                properties:
                  namespace:
                    description: The ServiceAccount's namespace.
                    maxLength: 63
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  name:
                    description: The ServiceAccount's name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - namespace
                - name
                type: object
              timeout:
                default: 10m
                description: How long the set waits for health, a hook or a deletion while there is no progress.
                maxLength: 24
                pattern: ^(0|(([0-9]+(?:\.[0-9]+)?)(ms|s|m|h))+)$
                type: string
              rollout:
                description: Upgrades the fleet stage by stage. Without it, every cluster is upgraded at once.
                properties:
                  stages:
                    description: The stages, in order. Clusters that match none form a last stage.
                    items:
                      description: Clusters that are upgraded before those of later stages.
                      properties:
                        name:
                          description: The stage's name.
                          maxLength: 63
                          minLength: 1
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        clusterSelector:
                          description: Selects the stage's clusters. A cluster belongs to the first stage that matches
                            it. A stage without a selector matches every cluster.
                          properties:
                            matchLabels:
                              additionalProperties:
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                type: string
                              description: Labels that must all be present, with these values.
                              maxProperties: 64
                              type: object
                            matchExpressions:
                              description: Tests that must all pass.
                              items:
                                description: A test of one label.
                                properties:
                                  key:
                                    description: The label's key.
                                    maxLength: 317
                                    pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                    type: string
                                  operator:
                                    description: How the label is tested.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: The values for In and NotIn.
                                    items:
                                      maxLength: 63
                                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                      type: string
                                    maxItems: 1000
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-validations:
                                - message: In and NotIn need values; Exists and DoesNotExist take none
                                  rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values)
                                    > 0)
                              maxItems: 64
                              type: array
                          type: object
                          x-kubernetes-validations:
                          - message: 'a selector must not be empty: give matchLabels or matchExpressions'
                            rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions)
                              && size(self.matchExpressions) > 0)
                          - message: each key of matchLabels must be a label name, such as env or example.com/ring
                            rule: '!has(self.matchLabels) || self.matchLabels.all(key, key.matches(''^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$''))'
                        maxConcurrent:
                          x-kubernetes-int-or-string: true
                          maxLength: 16
                          description: How many of the stage's clusters are upgraded at once, as a number or a percentage.
                            Defaults to all.
                          minimum: 1
                          pattern: ^(100|[1-9][0-9]|[1-9])%$
                        soak:
                          default: 0s
                          description: How long the stage must stay healthy before the next begins.
                          maxLength: 24
                          pattern: ^(0|(([0-9]+(?:\.[0-9]+)?)(ms|s|m|h))+)$
                          type: string
                        approval:
                          default: false
                          description: The stage begins only after `addonset rollout approve`.
                          type: boolean
                      required:
                      - name
                      type: object
                    maxItems: 32
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  maxFailures:
                    x-kubernetes-int-or-string: true
                    maxLength: 16
                    description: How many clusters may fail, as a number or a percentage. One more failure stops
                      the rollout. Defaults to 0.
                    minimum: 0
                    pattern: ^(100|[1-9][0-9]|[0-9])%$
                  onFailure:
                    default: Halt
                    description: Halt stops the rollout. Rollback also returns the upgraded clusters to the last
                      good revision.
                    enum:
                    - Halt
                    - Rollback
                    type: string
                  checks:
                    description: Queries that each upgraded cluster must pass. A query with no answer holds the
                      stage.
                    items:
                      description: A measurement that must stay within bounds for each upgraded cluster, until its
                        stage has passed.
                      properties:
                        name:
                          description: The check's name.
                          maxLength: 63
                          minLength: 1
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        prometheus:
                          description: An instant query to Prometheus, or to a server with the same API.
                          properties:
                            secretRef:
                              description: 'A Secret with credentials: .dockerconfigjson, username and password,
                                or bearerToken. If it has a ca.crt, that authority is trusted too.'
                              properties:
                                name:
                                  description: The Secret's name.
                                  maxLength: 253
                                  minLength: 1
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                              required:
                              - name
                              type: object
                            certSecretRef:
                              description: A Secret whose ca.crt is a private certificate authority to trust.
                              properties:
                                name:
                                  description: The Secret's name.
                                  maxLength: 253
                                  minLength: 1
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                              required:
                              - name
                              type: object
                            insecure:
                              default: false
                              description: Use plain HTTP. This never turns off certificate verification.
                              type: boolean
                            url:
                              description: The server's URL, without /api/v1/query.
                              maxLength: 1024
                              pattern: ^https?://\S+$
                              type: string
                            query:
                              description: The query, in PromQL. ${CLUSTER_NAME}, ${CLUSTER_NAMESPACE} and the set's
                                variables are replaced.
                              maxLength: 4096
                              minLength: 1
                              type: string
                          required:
                          - url
                          - query
                          type: object
                          x-kubernetes-validations:
                          - message: put credentials in secretRef, not in the URL
                            rule: '!self.url.matches(''^[a-z]+://[^/]*@'')'
                          - message: 'an http:// URL needs insecure: true'
                            rule: '!self.url.startsWith(''http://'') || self.insecure'
                        min:
                          type: number
                          description: The lowest value that passes.
                        max:
                          type: number
                          description: The highest value that passes.
                        interval:
                          default: 30s
                          description: How often the query is asked for each cluster. In a soak, it is at most a
                            tenth of the soak.
                          maxLength: 24
                          pattern: ^(0|(([0-9]+(?:\.[0-9]+)?)(ms|s|m|h))+)$
                          type: string
                        failureLimit:
                          default: 0
                          description: How many measurements of a cluster may be out of bounds. One more fails the
                            cluster.
                          minimum: 0
                          type: integer
                      required:
                      - name
                      - prometheus
                      type: object
                      x-kubernetes-validations:
                      - message: give min, max or both
                        rule: has(self.min) || has(self.max)
                      - message: min must not be above max
                        rule: '!has(self.min) || !has(self.max) || self.min <= self.max'
                      - message: interval must be longer than 0s
                        rule: duration(self.interval) > duration('0s')
                    maxItems: 32
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
              namespaceSelector:
                description: Selects, by label, the namespaces whose clusters this set can reach.
                properties:
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                    description: Labels that must all be present, with these values.
                    maxProperties: 64
                    type: object
                  matchExpressions:
                    description: Tests that must all pass.
                    items:
                      description: A test of one label.
                      properties:
                        key:
                          description: The label's key.
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        operator:
                          description: How the label is tested.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                            type: string
                          maxItems: 1000
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                    maxItems: 64
                    type: array
                type: object
                x-kubernetes-validations:
                - message: 'a selector must not be empty: give matchLabels or matchExpressions'
                  rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) &&
                    size(self.matchExpressions) > 0)
                - message: each key of matchLabels must be a label name, such as env or example.com/ring
                  rule: '!has(self.matchLabels) || self.matchLabels.all(key, key.matches(''^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$''))'
              sourceNamespace:
                description: The namespace of the ConfigMaps and Secrets that this set names.
                maxLength: 63
                minLength: 1
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
            required:
            - clusterSelector
            - namespaceSelector
            - sourceNamespace
            type: object
            x-kubernetes-validations:
            - message: 'ApplyOnce never changes what it has applied: set strategy: UpgradeOnChange to use prune'
              rule: self.strategy != 'ApplyOnce' || !self.prune
            - message: 'ApplyOnce never changes what it has applied: set strategy: UpgradeOnChange to use drift.policy:
                Repair'
              rule: self.strategy != 'ApplyOnce' || !has(self.drift) || self.drift.policy != 'Repair'
            - message: 'ApplyOnce never changes what it has applied: set strategy: UpgradeOnChange to use rollout'
              rule: self.strategy != 'ApplyOnce' || !has(self.rollout)
          status:
            description: The state of the set across the fleet.
            properties:
              observedGeneration:
                type: integer
                description: The generation of the spec that this status describes.
              observedInputs:
                type: string
                description: A hash of the ConfigMaps, Secrets and request annotations that this status describes.
              observed:
                type: string
                description: A binding's entry for this set is up to date if its own observed field has this value.
              revision:
                type: string
                description: The revision that the clusters should have.
              revisionNumber:
                type: integer
                description: That revision's number, as `addonset rollout history` shows it.
              latestRevision:
                type: string
                description: The revision that the sources amount to. It differs from revision after a rollback
                  or an undo.
              epoch:
                type: integer
                description: Rises with each change of the revision. It serves to recover a history that is lost.
              lastGoodRevision:
                type: string
                description: The newest revision that was Ready on the fleet.
              resources:
                description: Each source's observed hash, and its version or digest.
                items:
                  description: A source as the controller last read it.
                  properties:
                    kind:
                      description: The kind of source.
                      type: string
                    name:
                      description: The source's name.
                      type: string
                    hash:
                      type: string
                      description: The hash of the source's content. It is absent while the source cannot be read.
                    version:
                      type: string
                      description: The version, tag or ref that the source resolved to.
                    digest:
                      type: string
                      description: The digest or commit that the source resolved to.
                  required:
                  - kind
                  - name
                  type: object
                type: array
              clusters:
                description: The number of matched clusters in each state.
                properties:
                  matched:
                    default: 0
                    description: Clusters that the selector matches.
                    type: integer
                  applied:
                    default: 0
                    description: Clusters on which the current revision is applied.
                    type: integer
                  ready:
                    default: 0
                    description: Clusters on which the current revision is applied and healthy.
                    type: integer
                  failed:
                    default: 0
                    description: Clusters that have failed or are unreachable.
                    type: integer
                  skipped:
                    default: 0
                    description: Clusters that are paused or have no kubeconfig yet.
                    type: integer
                type: object
              rollout:
                description: The progress of the newest revision through the stages.
                properties:
                  revision:
                    description: The revision being rolled out.
                    type: string
                  state:
                    description: The state of the rollout. RollingBack lasts until every cluster is back, or has
                      failed to go back.
                    enum:
                    - Progressing
                    - Paused
                    - Halted
                    - RolledBack
                    - Complete
                    - RollingBack
                    type: string
                  message:
                    default: ''
                    description: What the rollout is waiting for, or why it stopped.
                    type: string
                  stages:
                    description: The progress of each stage.
                    items:
                      description: One stage of a rollout.
                      properties:
                        name:
                          description: The stage's name.
                          type: string
                        state:
                          description: The state of the stage.
                          enum:
                          - Pending
                          - AwaitingApproval
                          - Progressing
                          - Soaking
                          - Blocked
                          - Passed
                          type: string
                        clusters:
                          default: 0
                          description: The number of clusters in the stage.
                          type: integer
                        upgrading:
                          default: 0
                          description: Clusters that are being upgraded, and count towards maxConcurrent.
                          type: integer
                        ready:
                          default: 0
                          description: Clusters that are Ready on the revision.
                          type: integer
                        failed:
                          default: 0
                          description: Clusters that have failed on the revision.
                          type: integer
                        skipped:
                          default: 0
                          description: Clusters that are paused or unreachable. They are upgraded later.
                          type: integer
                      required:
                      - name
                      - state
                      type: object
                    type: array
                  failedClusters:
                    items:
                      type: string
                    type: array
                    description: The first ten of the clusters whose failure stopped the rollout, as namespace/name.
                required:
                - revision
                - state
                type: object
              removal:
                description: A removal that is due, and has not happened.
                properties:
                  state:
                    description: Held is past the removal limit. AwaitingApproval has reached a stage that needs
                      approval.
                    enum:
                    - Held
                    - AwaitingApproval
                    - Waiting
                    type: string
                  id:
                    default: ''
                    description: Names exactly this removal. An approval counts only for the removal that it names.
                    type: string
                  message:
                    description: The clusters, the objects, and how to go on.
                    type: string
                required:
                - state
                - message
                type: object
              warnings:
                description: Problems that did not stop the revision, such as a patch that matches nothing.
                items:
                  type: string
                type: array
              conditions:
                description: The conditions ResourcesApplied, Ready, Reconciling, Stalled and UpToDate.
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
            type: object
            default:
              observedGeneration: -1
        required:
        - spec
    subresources:
      status: {}
