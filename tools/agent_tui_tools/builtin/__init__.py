"""The tools that every session has, listed in `catalog.py`. A feature's tools are in its extension."""
