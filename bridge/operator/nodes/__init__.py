"""Keeping the nodes of Kubernetes and of Slurm in step."""
