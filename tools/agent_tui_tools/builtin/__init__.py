"""The tools that every session has, one a file. Those of an optional feature lie with its extension."""
