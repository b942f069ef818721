"""The inside of the model process, the only place where litellm is imported."""
