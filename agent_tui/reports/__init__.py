"""Reports on sessions: transcripts, summaries, statistics and the shared HTML page."""
