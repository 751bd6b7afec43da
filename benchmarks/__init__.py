"""Speed and memory beside peers. Run each from the root, as `python -m benchmarks.NAME`."""
