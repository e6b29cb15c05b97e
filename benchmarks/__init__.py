"""Run each from the repository's root, such as `python -m benchmarks.node.latency --help`."""
