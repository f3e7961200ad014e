"""The bridge's side of `spod` and of the hooks that Slurm runs."""
