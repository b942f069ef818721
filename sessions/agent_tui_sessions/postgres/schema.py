"""The PostgreSQL tables, all in the schema `agent_tui`. A released migration never changes: add one."""

SESSIONS = [
    """
    CREATE TABLE projects (id TEXT PRIMARY KEY, path TEXT NOT NULL UNIQUE, identity TEXT NOT NULL);
    CREATE TABLE sessions (
        id TEXT PRIMARY KEY,
        project TEXT NOT NULL REFERENCES projects,
        title TEXT NOT NULL, status TEXT NOT NULL, model TEXT NOT NULL, steps BIGINT NOT NULL,
        cost_usd DOUBLE PRECISION, created DOUBLE PRECISION NOT NULL, updated DOUBLE PRECISION NOT NULL,
        kind TEXT NOT NULL, parent_id TEXT, fork_seq BIGINT
    );
    CREATE INDEX sessions_by_project ON sessions (project);
    CREATE TABLE claims (session TEXT PRIMARY KEY, token TEXT NOT NULL);

    -- The body is JSON in TEXT, since JSONB refuses an escaped NUL.
    CREATE TABLE events (
        session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
        seq BIGINT NOT NULL, type TEXT NOT NULL, body TEXT NOT NULL, words TEXT NOT NULL,
        PRIMARY KEY (session, seq)
    );
    CREATE INDEX events_by_word ON events USING gin (array_to_tsvector(string_to_array(words, ' ')));

    -- Each session has its own copy, so that none ever waits for another's transaction.
    CREATE TABLE blobs (
        session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
        hash TEXT NOT NULL, data BYTEA NOT NULL,
        PRIMARY KEY (session, hash)
    );
    CREATE INDEX blobs_by_hash ON blobs (hash);
    CREATE TABLE spending (
        at DOUBLE PRECISION NOT NULL, profile TEXT NOT NULL, cost_usd DOUBLE PRECISION NOT NULL
    );
    CREATE INDEX spending_by_profile ON spending (profile, at);
    CREATE TABLE tool_calls (
        session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
        project TEXT NOT NULL, model TEXT NOT NULL, tool TEXT NOT NULL,
        at DOUBLE PRECISION NOT NULL, failed BIGINT NOT NULL, seconds DOUBLE PRECISION
    );
    CREATE INDEX tool_calls_by_tool ON tool_calls (project, model, tool, at);
    CREATE INDEX tool_calls_by_session ON tool_calls (session);
    CREATE TABLE approved_tools (
        session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
        digest TEXT NOT NULL,
        PRIMARY KEY (session, digest)
    );

    CREATE TABLE outputs (
        session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
        name TEXT NOT NULL, data BYTEA NOT NULL,
        PRIMARY KEY (session, name)
    );
    -- Loose git objects, which come compressed. `parts` are the ids that a tree names.
    CREATE TABLE objects (id TEXT PRIMARY KEY, parts TEXT[] NOT NULL, data BYTEA NOT NULL);
    ALTER TABLE objects ALTER data SET STORAGE EXTERNAL;
    CREATE TABLE checkpoints (session TEXT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (session, id));
    CREATE TABLE sweeps (count BIGINT NOT NULL);
    INSERT INTO sweeps VALUES (0)
    """,
    # No table changes, but `objects` may now hold lists of chunks, which an earlier version cannot read.
    "SELECT 1",
]

# A "shelf" is a collection of memories. The views `memories` and `audit` show only the one that the
# transaction has chosen, with the columns of a collection's SQLite file. So both stores use the same
# statements, and none can reach another user's rows.
MEMORY = [
    """
    CREATE TABLE shelves (
        name TEXT PRIMARY KEY, last_memory BIGINT NOT NULL DEFAULT 0, last_change BIGINT NOT NULL DEFAULT 0
    );
    CREATE FUNCTION chosen_shelf() RETURNS TEXT STABLE RETURN current_setting('agent_tui.shelf');
    CREATE FUNCTION next_memory() RETURNS BIGINT LANGUAGE sql AS
        'UPDATE shelves SET last_memory = last_memory + 1 WHERE name = chosen_shelf() RETURNING last_memory';
    CREATE FUNCTION next_change() RETURNS BIGINT LANGUAGE sql AS
        'UPDATE shelves SET last_change = last_change + 1 WHERE name = chosen_shelf() RETURNING last_change';

    CREATE TABLE all_memories (
        shelf TEXT NOT NULL DEFAULT chosen_shelf() REFERENCES shelves ON DELETE CASCADE,
        id BIGINT NOT NULL DEFAULT next_memory(),
        revision BIGINT NOT NULL,
        text TEXT NOT NULL, origin TEXT NOT NULL, session TEXT NOT NULL,
        source TEXT NOT NULL, source_hash TEXT NOT NULL, expires DOUBLE PRECISION, question TEXT NOT NULL,
        stale BIGINT NOT NULL, created DOUBLE PRECISION NOT NULL, updated DOUBLE PRECISION NOT NULL,
        gist TEXT NOT NULL, words TEXT[] NOT NULL DEFAULT '{}',
        PRIMARY KEY (shelf, id), UNIQUE (shelf, revision)
    );
    CREATE INDEX memories_by_gist ON all_memories (shelf, gist);
    CREATE INDEX memories_by_expiry ON all_memories (shelf, expires) WHERE expires IS NOT NULL;
    CREATE INDEX memories_by_word ON all_memories USING gin (words);
    CREATE VIEW memories AS SELECT * FROM all_memories WHERE shelf = chosen_shelf();

    CREATE TABLE all_audit (
        shelf TEXT NOT NULL DEFAULT chosen_shelf() REFERENCES shelves ON DELETE CASCADE,
        id BIGINT NOT NULL DEFAULT next_change(),
        memory BIGINT NOT NULL, at DOUBLE PRECISION NOT NULL, action TEXT NOT NULL, actor TEXT NOT NULL,
        old_text TEXT NOT NULL,
        PRIMARY KEY (shelf, id)
    );
    CREATE INDEX audit_by_memory ON all_audit (shelf, memory);
    CREATE VIEW audit AS SELECT * FROM all_audit WHERE shelf = chosen_shelf()
    """,
]

# A separate part, so that the rest works without pgvector.
VECTORS = [
    """
    CREATE TABLE vectors (
        shelf TEXT NOT NULL, model TEXT NOT NULL, id BIGINT NOT NULL, embedding vector NOT NULL,
        PRIMARY KEY (shelf, model, id)
    )
    """,
]
