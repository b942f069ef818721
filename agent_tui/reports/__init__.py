"""What people read about sessions: transcripts, summaries, web pages and statistics."""
