"""The Docker backend, which also serves Podman. Importing its modules loads the Docker SDK."""
