"""Everything that knows Kubernetes' API."""
