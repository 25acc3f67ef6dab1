"""What set reconcilers and workers shard: caches, informers, loops and Events."""
