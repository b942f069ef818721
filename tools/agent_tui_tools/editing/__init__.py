"""How the file tools change text: replacing, patching, and preserving a file's style."""
