# The built-in health rules, in the form of spec.healthCheckExprs. docs/concepts/health.md lists them.
#
# A failure stops a rollout at once, so `failed` names only what waiting is unlikely to mend. A condition
# counts only if it describes the object's present generation.

# Tigera's operator. It writes variant and calicoVersion once Calico is available. Its own image decides the
# version, so an upgrade leaves the Installation unchanged, and only the set can say what to expect.
- apiVersion: operator.tigera.io/v1
  kind: Installation
  failed: >-
    status.?conditions.orValue([]).exists(c, c.type == 'Degraded' && c.status == 'True'
    && c.reason in ['InvalidConfigurationError', 'ResourceValidationError']
    && c.?observedGeneration.orValue(metadata.generation) >= metadata.generation)
  current: >-
    has(status.variant)
    && (!has(vars.CALICO_VERSION)
    || status.?calicoVersion.orValue('') in [vars.CALICO_VERSION, 'v' + vars.CALICO_VERSION])
    && status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True'
    && c.?observedGeneration.orValue(metadata.generation) >= metadata.generation)
    && !status.conditions.exists(c, c.type in ['Progressing', 'Degraded'] && c.status == 'True')

# Gateway API
- apiVersion: gateway.networking.k8s.io/v1
  kind: GatewayClass
  failed: >-
    status.?conditions.orValue([]).exists(c, c.type == 'Accepted' && c.status == 'False'
    && c.reason in ['InvalidParameters', 'Unsupported', 'UnsupportedVersion']
    && c.?observedGeneration.orValue(metadata.generation) >= metadata.generation)
  current: >-
    status.?conditions.orValue([]).exists(c, c.type == 'Accepted' && c.status == 'True'
    && c.?observedGeneration.orValue(metadata.generation) >= metadata.generation)
- apiVersion: gateway.networking.k8s.io/v1
  kind: Gateway
  failed: >-
    status.?conditions.orValue([]).exists(c, c.type == 'Accepted' && c.status == 'False'
    && c.reason in ['Invalid', 'InvalidParameters', 'UnsupportedAddress']
    && c.?observedGeneration.orValue(metadata.generation) >= metadata.generation)
  current: >-
    ['Accepted', 'Programmed'].all(t, status.?conditions.orValue([]).exists(c, c.type == t && c.status == 'True'
    && c.?observedGeneration.orValue(metadata.generation) >= metadata.generation))
# A route's status may keep the entry of a parent that it no longer names.
- &route
  apiVersion: gateway.networking.k8s.io/v1
  kind: HTTPRoute
  failed: >-
    spec.?parentRefs.orValue([]).exists(r, status.?parents.orValue([]).exists(p, p.parentRef.name == r.name
    && p.?conditions.orValue([]).exists(c, c.type == 'Accepted' && c.status == 'False'
    && c.reason in ['UnsupportedValue', 'IncompatibleFilters']
    && c.?observedGeneration.orValue(metadata.generation) >= metadata.generation)))
  current: >-
    spec.?parentRefs.orValue([]).all(r, status.?parents.orValue([]).exists(p, p.parentRef.name == r.name
    && p.parentRef.?namespace.orValue(metadata.namespace) == r.?namespace.orValue(metadata.namespace)
    && (!has(r.sectionName) || p.parentRef.?sectionName.orValue(r.sectionName) == r.sectionName)
    && p.?conditions.orValue([]).exists(c, c.type == 'Accepted' && c.status == 'True'
    && c.?observedGeneration.orValue(metadata.generation) >= metadata.generation)
    && !p.conditions.exists(c, c.type == 'ResolvedRefs' && c.status != 'True')))
- {<<: *route, kind: GRPCRoute}
- {<<: *route, kind: TLSRoute}
- {<<: *route, kind: TCPRoute}
- {<<: *route, kind: UDPRoute}

# cert-manager. A certificate whose renewal has failed is healthy for as long as it is Ready.
- apiVersion: cert-manager.io/v1
  kind: Certificate
  failed: >-
    status.?conditions.orValue([]).exists(c, c.type == 'Issuing' && c.status == 'False'
    && c.?reason.orValue('') != 'Issued'
    && c.?observedGeneration.orValue(metadata.generation) >= metadata.generation)
    && !status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
  current: &ready >-
    status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True'
    && c.?observedGeneration.orValue(metadata.generation) >= metadata.generation)
- apiVersion: cert-manager.io/v1
  kind: CertificateRequest
  failed: >-
    status.?conditions.orValue([]).exists(c, c.type in ['Denied', 'InvalidRequest'] && c.status == 'True'
    || c.type == 'Ready' && c.status == 'False' && c.?reason.orValue('') in ['Failed', 'Denied'])
  current: *ready
- &issuer
  apiVersion: cert-manager.io/v1
  kind: Issuer
  failed: >-
    status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'False'
    && c.?reason.orValue('') in ['ErrInvalidKeyPair', 'InvalidConfig', 'InvalidURL']
    && c.?observedGeneration.orValue(metadata.generation) >= metadata.generation)
  current: *ready
- {<<: *issuer, kind: ClusterIssuer}

# The Prometheus operator. Available has a third value, Degraded, for when only some pods are ready.
- &prometheus
  apiVersion: monitoring.coreos.com/v1
  kind: Prometheus
  failed: >-
    status.?conditions.orValue([]).exists(c, c.type == 'Reconciled' && c.status == 'False'
    && c.?observedGeneration.orValue(metadata.generation) >= metadata.generation)
  current: >-
    ['Reconciled', 'Available'].all(t, status.?conditions.orValue([]).exists(c, c.type == t && c.status == 'True'
    && c.?observedGeneration.orValue(metadata.generation) >= metadata.generation))
    && status.?updatedReplicas.orValue(0) >= status.?replicas.orValue(0)
- {<<: *prometheus, kind: Alertmanager}
- {<<: *prometheus, kind: ThanosRuler}
- {<<: *prometheus, kind: PrometheusAgent, apiVersion: monitoring.coreos.com/v1alpha1}

# Istio, as the Sail operator or the older in-cluster operator installs it. Its configuration kinds, such as
# VirtualService, report nothing by default, and so have no rule.
- &sail
  apiVersion: sailoperator.io/v1
  kind: Istio
  failed: status.?state.orValue('') == 'ReconcileError'
  current: status.?state.orValue('') == 'Healthy'
- {<<: *sail, kind: IstioRevision}
- {<<: *sail, kind: IstioCNI}
- {<<: *sail, kind: ZTunnel}
- apiVersion: install.istio.io/v1alpha1
  kind: IstioOperator
  failed: status.?status.orValue('') == 'ERROR'
  current: status.?status.orValue('') == 'HEALTHY'

# Rook. Ceph serves its data under HEALTH_WARN, and Rook goes on with an upgrade.
- apiVersion: ceph.rook.io/v1
  kind: CephCluster
  failed: >-
    status.?phase.orValue('') == 'Failure' || status.?state.orValue('') == 'Error'
    || status.?ceph.?health.orValue('') == 'HEALTH_ERR'
  current: >-
    status.?phase.orValue('') in ['Ready', 'Connected']
    && status.?ceph.?health.orValue('') in ['HEALTH_OK', 'HEALTH_WARN']
- &ceph
  apiVersion: ceph.rook.io/v1
  kind: CephBlockPool
  failed: status.?phase.orValue('') in ['Failure', 'Failed']
  current: status.?phase.orValue('') in ['Ready', 'Connected']
- {<<: *ceph, kind: CephFilesystem}
- {<<: *ceph, kind: CephObjectStore}
- {<<: *ceph, kind: CephNFS}

# Flux. The CRD promises a Ready condition, but a repository of type oci never gets one.
- apiVersion: source.toolkit.fluxcd.io/v1
  kind: HelmRepository
  failed: >-
    spec.?type.orValue('') != 'oci'
    && status.?conditions.orValue([]).exists(c, c.type == 'Stalled' && c.status == 'True')
  current: >-
    spec.?type.orValue('') == 'oci'
    || status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True')
