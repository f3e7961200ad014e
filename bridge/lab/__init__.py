"""A real Slurm and a real Kubernetes on one machine, in namespaces of their own. See docs/lab.md."""
