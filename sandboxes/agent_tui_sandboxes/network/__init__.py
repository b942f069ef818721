"""The only way between a sandbox and the network: a relay inside it, and the gateway on the host."""
