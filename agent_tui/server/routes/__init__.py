"""The routes. A function's name is its operation's id in the schema, and its docstring the description."""
