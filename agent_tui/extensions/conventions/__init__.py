"""The project's instructions (AGENTS.md), its skills, and the user's slash commands."""
