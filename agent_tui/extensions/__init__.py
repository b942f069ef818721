"""Optional parts of the one loop. Each is a `core.extension.Extension`, and `wiring` lists them."""
