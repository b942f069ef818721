"""The patch format of `apply_patch`: its parser, and the application of hunks to text."""
