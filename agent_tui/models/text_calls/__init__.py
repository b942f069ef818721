"""Tool calls and reasoning that a model writes into its reply instead of the API's own fields."""
