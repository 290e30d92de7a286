"""Language model access: `routing` resolves a role to a model and `calls` calls it. Only `providers` imports an SDK."""
