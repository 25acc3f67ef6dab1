"""The API group, and every label and annotation that the controller reads or writes."""

GROUP = "addonset.dev"
VERSION = "v1"
API_VERSION = f"{GROUP}/{VERSION}"
FIELD_MANAGER = "addonset"
FINALIZER = f"{GROUP}/cleanup"
CONTROLLER_NAMESPACE = "addonset-system"

# On the management cluster.
CLUSTER_LABEL = f"{GROUP}/cluster"
SOURCE_LABEL = f"{GROUP}/source"
HISTORY_LABEL = f"{GROUP}/history"
REVISION_LABEL = f"{GROUP}/revision"
KUBECONFIG_SUFFIX = "-kubeconfig"
SOURCE_SECRET_TYPE = "addons.cluster.x-k8s.io/resource-set"
PAUSED = "cluster.x-k8s.io/paused"
DELETE_FOR_MOVE = "clusterctl.cluster.x-k8s.io/delete-for-move"

# Requests, written on a set by people and commands.
REFRESH = f"{GROUP}/refresh"
HARD_REFRESH = f"{GROUP}/hard-refresh"
ROLLOUT_APPROVE = f"{GROUP}/rollout-approve"
ROLLOUT_PAUSE = f"{GROUP}/rollout-pause"
ROLLOUT_RESUME = f"{GROUP}/rollout-resume"
ROLLOUT_UNDO = f"{GROUP}/rollout-undo"
REMOVAL_APPROVE = f"{GROUP}/removal-approve"
RESTORE = f"{GROUP}/restore"
TAKE_OVER = f"{GROUP}/take-over"

# On workload clusters.
OWNER_LABEL = f"{GROUP}/set"
SHARED_OWNER = "shared"
LEDGER_LABEL = f"{GROUP}/ledger"
LEDGER_KINDS = f"{GROUP}/kinds"
LEDGER_HOOKS = f"{GROUP}/runs"
RENDERING_LABEL = f"{GROUP}/rendering"
RELEASE_LABEL = f"{GROUP}/release"
LEDGER_NAMESPACE = "kube-system"
HOOK_RUN = f"{GROUP}/hook-run"

# In manifests.
HOOK = f"{GROUP}/hook"
HOOK_DELETE_POLICY = f"{GROUP}/hook-delete-policy"
WAVE = f"{GROUP}/wave"
RECREATE = f"{GROUP}/recreate"
PRUNE = f"{GROUP}/prune"
ALLOW_NO_PODS = f"{GROUP}/allow-no-pods"
