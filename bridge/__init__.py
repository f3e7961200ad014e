"""A Slurm-Kubernetes bridge."""
