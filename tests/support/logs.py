"""Sessions written straight to a store, without an engine."""

from pathlib import Path
from types import SimpleNamespace

from agent_tui_sessions.events import ModelResponse, ToolFinished, TurnEnded, UserMessage
from agent_tui_sessions.journal import Journal
from agent_tui_sessions.records import ToolCall


def calls(*steps, name="shell", arguments="{}"):
    made = [ToolCall(id=f"call{step}", name=name, arguments=arguments, step=step) for step in steps]
    return ModelResponse(model="m", calls=made)


def result(step, text="", **more):
    fields = {"tool": "shell", "title": "make", "outcome": "ok"} | more
    return ToolFinished(step=step, text=text, **fields)


def turn(prompt, output="built", answer="Done."):
    reply = ModelResponse(model="m", text=answer)
    return [UserMessage(text=prompt), calls(1), result(1, output), reply, TurnEnded(status="done")]


def open_log(store, events, workspace=None):
    """The caller closes the journal."""
    place = (workspace.root, workspace.identity) if workspace else (Path("/project"),)
    journal = Journal.create(store, store.project_at(*place))
    for event in events:
        journal.append(event)
    return journal


def write_log(store, events, workspace=None):
    journal = open_log(store, events, workspace)
    journal.close()
    return store.find(journal.id)


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def tool_totals(store):
    """What the store has counted of each model's calls of each tool."""
    sql = """
        SELECT model, tool, count(*) AS calls, sum(failed) AS failures, avg(seconds) AS mean_seconds
        FROM tool_calls GROUP BY model, tool
    """
    return [SimpleNamespace(**row) for row in store.query(sql)]
