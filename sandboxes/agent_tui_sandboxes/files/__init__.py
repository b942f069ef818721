"""The file handle that tools use, with the code that reads, writes and searches for it."""
