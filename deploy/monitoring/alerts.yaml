# Prometheus alert rules. For the Prometheus Operator, put `groups` under the spec of a PrometheusRule.
groups:
- name: addonset
  rules:
  - alert: AddonSetHasNoLeader
    expr: absent(addonset_leader == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No AddonSet controller leads, so no edit reaches the fleet.
  - alert: AddonSetRolloutStopped
    expr: addonset_set_condition{type="Stalled", reason=~"RolloutHalted|RolledBack|RollingBack"} == 1
    labels: {severity: critical}
    annotations:
      summary: 'The rollout of {{ $labels.set }} stopped ({{ $labels.reason }}). See: addonset rollout status {{ $labels.set }}'
  - alert: AddonSetStalled
    expr: addonset_set_condition{type="Stalled", reason!~"RolloutHalted|RolledBack|RollingBack"} == 1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: '{{ $labels.set }} needs a person ({{ $labels.reason }}). See: addonset status {{ $labels.set }}'
  - alert: AddonSetDrifted
    expr: addonset_set_condition{type="Ready", reason="Drifted"} == 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: 'Objects of {{ $labels.set }} differ from their manifests. See: addonset status {{ $labels.set }}'
  - alert: AddonSetClustersUnreachable
    expr: sum(addonset_served_clusters{reachable="false"}) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: '{{ $value }} clusters cannot be reached. See: addonset cluster list -A'
