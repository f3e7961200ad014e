"""The loop that joins Kubernetes and Slurm."""
