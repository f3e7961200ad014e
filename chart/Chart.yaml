apiVersion: v2
name: sbridge
description: Run Kubernetes gangs as Slurm jobs
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.32.0-0"
