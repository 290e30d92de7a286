"""The starter model: a local model that serves any role without a connection."""
