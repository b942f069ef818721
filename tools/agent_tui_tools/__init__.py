"""The tools that the model can call. Start at `base.py`; `catalog.py` lists the built-in ones."""
