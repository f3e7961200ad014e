"""Giving back GPUs that a workload holds and does not use."""
