"""Help for small models: the task's files up front, and guardrails."""
