"""Computes the figures of `agent-tui stats` from the store, with SQL that every store accepts."""

import json
import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import Any

from agent_tui.config.paths import is_replay, origin_of
from agent_tui.errors import UsageError
from agent_tui_sandboxes.workspace import Workspace
from agent_tui_sessions.store import SessionInfo, Store

Json = dict[str, Any]
TOKENS = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "reasoning_tokens")
_CALLS = ("model_response", "model_failed", "side_call")
_READ = (*_CALLS, "delegated", "user_message", "turn_resumed", "turn_ended")
_SESSIONS_PER_QUERY = 50
_DAMAGE = (ValueError, LookupError, TypeError, OverflowError)


def latency(seconds: Sequence[float]) -> Json | None:
    """Percentiles by nearest rank, so each is a time that was really measured."""
    if not seconds:
        return None
    ordered = sorted(seconds)
    shares = {"p50": 0.5, "p95": 0.95, "max": 1.0}
    return {name: round(ordered[math.ceil(share * len(ordered)) - 1], 4) for name, share in shares.items()}


def rate(part: float, whole: float) -> float | None:
    return round(part / whole, 4) if whole else None


@dataclass
class Spend:
    """The count, cost, tokens and durations of some model calls."""

    calls: int = 0
    failed: int = 0
    unpriced: int = 0
    cost: float = 0.0
    estimated: bool = False
    tokens: dict[str, int] = field(default_factory=lambda: dict.fromkeys(TOKENS, 0))
    seconds: list[float] = field(default_factory=list)  # of the calls that ran to their end

    def count(self, call: Json) -> None:
        charge = call["charge"]
        self.calls += 1
        self.unpriced += charge["cost_usd"] is None
        self.cost += charge["cost_usd"] or 0.0
        self.estimated |= charge["estimated"]
        for name in TOKENS:
            self.tokens[name] += charge["usage"][name]
        if "interrupted" in (call.get("kind"), call.get("finish")):
            return
        if call["type"] == "model_failed":
            self.failed += 1
        else:
            self.seconds.append(call["seconds"])

    @classmethod
    def of_all(cls, parts: Iterable["Spend"]) -> "Spend":
        whole = cls()
        for part in parts:
            whole.calls += part.calls
            whole.failed += part.failed
            whole.unpriced += part.unpriced
            whole.cost += part.cost
            whole.estimated |= part.estimated
            whole.seconds += part.seconds
            for name in TOKENS:
                whole.tokens[name] += part.tokens[name]
        return whole

    def as_json(self) -> Json:
        return {
            "cost_usd": None if self.unpriced else round(self.cost, 8),
            "known_cost_usd": round(self.cost, 8),
            "cost_estimated": self.estimated,
            "calls": self.calls,
            "failed_calls": self.failed,
            "unpriced_calls": self.unpriced,
            "usage": self.tokens,
            "cache_hit_rate": rate(self.tokens["cached_tokens"], self.tokens["input_tokens"]),
            "seconds": latency(self.seconds),
        }


@dataclass
class Turn:
    """A turn's outcome and duration. A resumed turn counts once, as it last ended."""

    began: float  # or was last resumed
    last_at: float
    status: str | None = None
    seconds: float = 0.0


def turns_of(events: Iterable[Json]) -> list[Turn]:
    turns: list[Turn] = []
    for event in events:
        kind, at = event["type"], event["at"]
        is_resumed = kind == "turn_resumed"
        # A fork may begin by resuming a turn that its parent began.
        if (kind == "user_message" and not event["steering"]) or (is_resumed and not turns):
            turns.append(Turn(at, at))
        elif is_resumed:
            turns[-1] = Turn(at, at, seconds=turns[-1].seconds)
        elif kind == "turn_ended" and turns:
            turns[-1].status = event["status"]
            turns[-1].seconds += max(0.0, at - turns[-1].began)
        if turns:
            turns[-1].last_at = at
    return turns


class _Totals:
    """Running totals over the sessions that have been added."""

    def __init__(self, since: float) -> None:
        self.since = since
        self.spend: dict[tuple[str, str, str], Spend] = defaultdict(Spend)  # by day, model and project
        self.sessions: Counter[str] = Counter()  # by project
        self.outcomes: Counter[str] = Counter()
        self.turn_seconds: list[float] = []
        self.damaged: list[str] = []

    def add(self, info: SessionInfo, project: str, bodies: Sequence[str]) -> None:
        try:
            events = [json.loads(body) for body in bodies]
            counted = self._add_turns(info, events) + self._add_calls(project, events)
        except _DAMAGE:
            self.damaged.append(info.id)
        else:
            self.sessions[project] += bool(counted)

    def _add_turns(self, info: SessionInfo, events: Sequence[Json]) -> int:
        turns = [turn for turn in turns_of(events) if turn.last_at >= self.since]
        for turn in turns:
            is_running = turn is turns[-1] and info.status == "running"
            self.outcomes[turn.status or ("running" if is_running else "interrupted")] += 1
        self.turn_seconds += [turn.seconds for turn in turns if turn.status]
        return len(turns)

    def _add_calls(self, project: str, events: Sequence[Json]) -> int:
        inner = (event.get("event", event) for event in events)
        calls = [event for event in inner if event["type"] in _CALLS and event["at"] >= self.since]
        for call in calls:
            self.spend[date.fromtimestamp(call["at"]).isoformat(), call["model"], project].count(call)
        return len(calls)

    def spend_by(self, name: str) -> list[Json]:
        place = ("day", "model", "project").index(name)
        groups = defaultdict(list)
        for key, spend in self.spend.items():
            groups[key[place]].append(spend)
        return [{name: value, **Spend.of_all(groups[value]).as_json()} for value in sorted(groups)]


def gather(store: Store, since: float = 0.0, project: str | None = None) -> Json:
    """The object that `--json` prints. `project` is a path as the user typed it."""
    folders = _folders(store)
    chosen = None if project is None else _chosen_folder(store, folders, project)
    wanted = {key: folder for key, folder in folders.items() if chosen in (None, folder)}
    sessions = [info for info in store.sessions() if info.project in wanted and info.updated >= since]
    totals = _Totals(since)
    for info, bodies in _own_events(store, sessions):
        totals.add(info, wanted[info.project], bodies)
    projects = [row | {"sessions": totals.sessions[row["project"]]} for row in totals.spend_by("project")]
    return {
        "v": 1,
        "type": "stats",
        "since": datetime.fromtimestamp(since).astimezone().isoformat(timespec="seconds") if since else None,
        "project": chosen,
        "sessions": totals.sessions.total(),
        "total": Spend.of_all(totals.spend.values()).as_json(),
        "days": totals.spend_by("day"),
        "models": _by_cost(totals.spend_by("model")),
        "projects": _by_cost(projects),
        "turns": {
            "count": totals.outcomes.total(),
            "outcomes": dict(totals.outcomes.most_common()),
            "seconds": latency(totals.turn_seconds),
        },
        "tools": _tools(store, since, wanted),
        "damaged_sessions": totals.damaged,
    }


def _by_cost(rows: list[Json]) -> list[Json]:
    return sorted(rows, key=lambda row: (-row["known_cost_usd"], -row["calls"]))


def _folders(store: Store) -> dict[str, str]:
    """Each project's folder, by project id. A worktree counts as its repository."""
    rows = store.query("SELECT id, path FROM projects")
    # Replays call no model. Counting them would add free, instant calls to the recorded model.
    paths = {row["id"]: origin_of(row["path"]) for row in rows if not is_replay(row["path"])}
    links = (path for path in (store.folder / "projects").glob("*") if path.is_symlink())
    origins = {link.name: link.readlink().name for link in links}
    return {key: paths.get(origins.get(key), path) for key, path in paths.items()}


def _chosen_folder(store: Store, folders: Mapping[str, str], typed: str) -> str:
    """The project folder that `--project` names. It may be gone, or on another machine."""
    if typed in folders.values():
        return typed
    path = Path(os.path.expanduser(typed)).resolve()
    root = Workspace.around(path).root if path.is_dir() else path
    for row in store.query("SELECT id FROM projects WHERE path = ?", str(root)):
        return folders[row["id"]]
    if not root.is_dir():
        raise UsageError(f"There is no project at {root}. `agent-tui stats --since all` lists their paths.")
    return str(root)


def _own_events(store: Store, sessions: Sequence[SessionInfo]) -> Iterator[tuple[SessionInfo, list[str]]]:
    """Each session's events, without those that a fork copied from its parent."""
    for start in range(0, len(sessions), _SESSIONS_PER_QUERY):
        some = sessions[start : start + _SESSIONS_PER_QUERY]
        sql = (
            f"SELECT session, seq, body FROM events WHERE session IN ({_marks(some)}) "
            f"AND type IN ({_marks(_READ)}) ORDER BY session, seq"
        )
        rows = defaultdict(list)
        for row in store.query(sql, *(info.id for info in some), *_READ):
            rows[row["session"]].append(row)
        for info in some:
            yield info, [row["body"] for row in rows[info.id] if row["seq"] > (info.fork_seq or 0)]


def _marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


def _tools(store: Store, since: float, projects: Mapping[str, str]) -> list[Json]:
    """Figures for each tool. They come from `tool_calls`, like the figures that the model is shown."""
    calls = defaultdict(list)
    for row in store.query("SELECT project, tool, failed, seconds FROM tool_calls WHERE at >= ?", since):
        if row["project"] in projects:
            calls[row["tool"]].append(row)
    return sorted((_tool(name, calls[name]) for name in sorted(calls)), key=lambda row: -row["calls"])


def _tool(name: str, calls: Sequence[Json]) -> Json:
    failures = sum(call["failed"] for call in calls)
    return {
        "tool": name,
        "calls": len(calls),
        "failed_calls": failures,
        "success_rate": rate(len(calls) - failures, len(calls)),
        "seconds": latency([call["seconds"] for call in calls if call["seconds"] is not None]),
    }
