"""The tool names and argument shapes that each model family was trained on, and their translation to ours."""
