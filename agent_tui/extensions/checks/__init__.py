"""`--check`: runs the user's test command when the model answers, and sends failures back to it."""
