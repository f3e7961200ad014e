"""Benchmarks on the lab. `python -m benchmarks` measures the scheduler; other modules run by themselves."""
