"""The leader's part: one reconciler for each set reads its sources and steers its rollout."""
