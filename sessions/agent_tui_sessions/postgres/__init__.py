"""The store that many machines share: PostgreSQL, with pgvector for memory. Needs the `postgres` extra."""
