"""`--check`: an answer stands only once the user's check passes."""
