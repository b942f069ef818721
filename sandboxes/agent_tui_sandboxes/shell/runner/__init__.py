"""The small shell program that starts commands in every kind of sandbox, and its host side."""
