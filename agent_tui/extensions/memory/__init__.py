"""Memory: facts and decisions that are kept between sessions. `agent_tui_sessions.memory` stores them."""
