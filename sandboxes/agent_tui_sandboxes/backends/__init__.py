"""Where commands run: Docker, bubblewrap or the host. `factory` chooses one."""
