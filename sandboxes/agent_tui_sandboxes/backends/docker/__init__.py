"""Isolation by a container engine that speaks Docker's API. Importing its modules loads the Docker SDK."""
