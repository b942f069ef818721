"""The features that plug into the agent loop, with their tools. `wiring` lists them."""
