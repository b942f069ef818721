"""The file handle that tools use, and reading, writing and searching behind it."""
