# Publish the chart beside this file, and put your registry in `url`:
#
#   helm package samples/database/chart
#   helm push database-1.0.0.tgz oci://registry.example/charts
#
# To grow the volumes on every cluster, raise storage.size.
apiVersion: addonset.dev/v1
kind: AddonSet
metadata:
  name: database
spec:
  clusterSelector:
    matchLabels: {env: prod}
  strategy: UpgradeOnChange
  targetNamespace: default
  resources:
  - kind: HelmChart
    name: db
    chart:
      url: oci://registry.example/charts/database
      version: 1.x
      values:
        replicas: 3
        storage: {size: 1Gi}
    refresh: {policy: Always, interval: 5m}
  prune: true
  removalLimit: {objects: 50%}
  drift: {policy: Repair}
  # A claim template cannot change in place. This grows the claims, and recreates the StatefulSet around
  # its running pods.
  immutableChanges: Auto
