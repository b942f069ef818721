"""`--batch`, the headless front end. The result goes to standard output, and progress to standard error."""
