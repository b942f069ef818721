"""Talking to models: the protocol, litellm in its own process, prices, retries and routing."""
