"""The settings that are tables of their own. They load at every launch, so they import only pydantic."""
