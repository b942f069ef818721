"""The code that runs in the model process, the only place where litellm is imported."""
