"""What keeps the cluster's objects in step: admission, queues, nodes and groups."""
