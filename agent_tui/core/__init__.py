"""The engine that every front end drives: the loop, the tool pipeline and the model's context."""
