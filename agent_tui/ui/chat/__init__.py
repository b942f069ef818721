"""The conversation: its entries, the transcript that events build, and its view."""
