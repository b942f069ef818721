"""Runs agent-tui, mini-swe-agent and pi in turn against one scripted provider, and compares them.

    python -m benchmarks.peers [launch] [step] [memory] [commands] [--rounds N]

It needs Linux, Docker, npm and uv. The peers are installed into a cache folder, and everything is then
run in a network namespace that has only loopback.
"""
