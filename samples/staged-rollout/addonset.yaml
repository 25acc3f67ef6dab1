# Upgrades the canary first, and the rest only once someone has approved. On a sandbox:
#
#   addonset pack agent agent.yaml | kubectl apply -f -
#   kubectl apply -f addonset.yaml
#
# Then change the image in agent.yaml, pack and apply it again, and:
#
#   addonset rollout approve agent
#   addonset rollout status agent --watch
apiVersion: addonset.dev/v1
kind: AddonSet
metadata:
  name: agent
spec:
  clusterSelector:
    matchLabels: {fleet: sandbox}
  strategy: UpgradeOnChange
  resources:
  - {kind: ConfigMap, name: agent}
  timeout: 2m
  prune: true
  # A larger removal waits for: addonset rollout approve agent --removal
  removalLimit: {clusters: 25%, objects: 50%}
  rollout:
    stages:
    - name: canary
      clusterSelector:
        matchLabels: {ring: canary}
      soak: 5s
    - name: rest
      maxConcurrent: 50%
      approval: true
    onFailure: Rollback
