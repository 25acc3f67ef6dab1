"""From Cluster API's ClusterResourceSets to sets, for `addonset migrate`.

Progress is kept nowhere but in the objects themselves, so every step can be repeated after an interruption.
"""
