"""The shell handle that tools use, and the capture of commands' output."""
