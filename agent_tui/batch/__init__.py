"""The headless front end. Standard output carries only the result; progress goes to standard error."""
