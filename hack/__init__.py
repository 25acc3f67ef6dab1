"""The code behind `hack/bench`, `hack/chaos` and `hack/fuzz`."""
