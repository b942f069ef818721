"""How the file tools change text: matching, replacing, patching, and keeping a file's style."""
