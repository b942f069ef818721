import hashlib
import json
import zipfile
import zlib
from contextlib import closing
from dataclasses import replace

import pytest

from agent_tui.config.loader import load_config
from agent_tui.history.export import bundle
from agent_tui.history.export.bundle import import_session
from agent_tui.history.export.session_export import export_session
from agent_tui.history.undo import History
from agent_tui.models.scripted import call, say
from agent_tui_sessions.archives import BadArchive
from agent_tui_sessions.errors import SessionError
from agent_tui_sessions.events import (
    ApprovalRequested,
    Configured,
    Decided,
    Delegated,
    Rewound,
    Routed,
    ToolStarted,
    TurnEnded,
    UserMessage,
)
from agent_tui_sessions.journal import fork
from agent_tui_sessions.records import Answer
from agent_tui_sessions.sqlite import SqliteStore
from agent_tui_sessions.state import State
from tests.support.engines import next_approval, opened, run_turn
from tests.support.fixtures import Repo
from tests.support.logs import calls, files_under, result, turn, write_log


@pytest.fixture
def laptop(tmp_path):
    with closing(SqliteStore(tmp_path / "laptop")) as store:
        yield store


@pytest.fixture
def file(tmp_path):
    return tmp_path / "session.zip"


def carry(store, laptop, repo, file, events):
    export_session(store, write_log(store, events), file)
    info, notes = import_session(laptop, repo.workspace, file)
    return State(laptop.events(info.id)), " ".join(notes)


async def test_a_paused_run_is_finished_and_undone_elsewhere(
    repo, store, laptop, file, tmp_path, monkeypatch
):
    script = [call("shell", command="echo edited | tee README.md"), call("shell", command="touch approved")]
    paused = await run_turn(repo, script, batch=True, ask=["shell(touch *)"])
    assert paused.state.status == "paused"
    export_session(store, store.find(paused.id), file)

    clone = Repo(tmp_path.resolve() / "clone")
    clone.commit({"README.md": "edited\n"})
    monkeypatch.setenv("AGENT_TUI_HOME", str(laptop.folder))
    write_log(laptop, turn("Earlier work here"), clone.workspace)
    info, _ = import_session(laptop, clone.workspace, file)
    assert laptop.sessions(info.project)[0] == info
    assert (info.id, info.workspace, info.status, info.steps) == (paused.id, str(clone.path), "paused", 1)
    assert (laptop.output_folder(info.id) / "1/0.log").read_text() == "edited\n"
    async with opened(clone, session=info.id) as engine:
        engine.carry_on()
        engine.decide((await next_approval(engine)).seq, Answer(approved=True))
        assert await engine.wait() == "done"
        assert clone.has("approved") and not repo.has("approved")
        history = History(engine.parts.journal, engine.checkpoints)
        await history.apply(await history.plan_undo())
    assert (clone.read("README.md"), clone.has("approved")) == (b"# Sample\n", False)


async def test_secret_files_are_left_out(repo, store, laptop, file):
    repo.write({".env": "TOKEN=swordfish\n"})
    script = [
        call("read_file", path=".env"),
        call("edit_file", path=".env", old_string="swordfish", new_string="swordfish2"),
        call("shell", command="echo B=1 >> .env; echo visible > z.txt"),
    ]
    engine = await run_turn(repo, script, allow=["read(.env)"])
    assert [step.finished.outcome for step in engine.state.steps.values()] == ["ok"] * 3
    assert export_session(store, store.find(engine.id), file) == ["Left out as secret: .env."]
    info, _ = import_session(laptop, repo.workspace, file)
    log = zipfile.ZipFile(file).read("events.jsonl")
    assert b"+visible" in log and b"swordfish" not in log
    objects = files_under(laptop.checkpoint_folder(info.project) / "objects")
    contents = b"".join(map(zlib.decompress, objects.values()))
    assert b"visible" in contents and b"swordfish" not in contents


@pytest.mark.parametrize("name", ["session.zip", "session.md", "session.html"])
async def test_an_opened_secret_and_a_token_are_left_out_wherever_they_got(
    repo, store, laptop, tmp_path, name
):
    value, token = "fern-Badger-9120-slate", "ghp_" + "Ab3dEf6hIj9kLm2nOp5qRs8tUv1wYz4B7cDe"
    repo.commit({"release.py": f"TOKEN = '{token}'\n"})
    repo.write({".env": f"LOGIN={value}\n"})
    script = [call("shell", command="echo visible; cat .env | tee copy.txt"), say(f"It is {value}.")]
    engine = await run_turn(repo, script, allow=["read(.env)"])
    assert value in engine.state.steps[1].finished.text
    export_session(store, store.find(engine.id), tmp_path / name)
    received = (tmp_path / name).read_bytes()
    if name.endswith("zip"):
        info, _ = import_session(laptop, repo.workspace, tmp_path / name)
        objects = files_under(laptop.checkpoint_folder(info.project) / "objects")
        archive = zipfile.ZipFile(tmp_path / name)
        received = b"".join([*map(archive.read, archive.namelist()), *map(zlib.decompress, objects.values())])
    assert b"visible" in received
    assert value.encode() not in received and token.encode() not in received


def test_no_looser_setting_comes_along(store, laptop, repo, file):
    more = {"allow": ["host(*)"], "api_base": "http://other.invalid", "add_dir": ["/"], "image": "theirs"}
    more |= {"deny": ["shell(rm *)", "not a rule(", 7], "publish": [80], "mode": "auto", "sandbox": "local"}
    events = [
        Configured(
            workspace="/ci", model="theirs/model", mode="auto", sandbox="local", start="..", more=more
        ),
        UserMessage(text="Go"),
        Routed(category="edit", model="theirs/model"),
        Decided(step=0, allowed=True, by="user", granted=["net(*)"]),
    ]
    state, notes = carry(store, laptop, repo, file, events)
    own = load_config(repo.path, {"deny": ["shell(rm *)"]}).settings
    assert load_config(repo.path, {}, resumed=state.configured).settings == own
    assert state.configured.start == "."
    assert state.grants == [] and not any(isinstance(event, Routed) for event in state.log)
    assert all(word in notes for word in ("mode auto", "sandbox local", "api_base", "add_dir", "net(*)"))


def test_a_strict_mode_comes_along(store, laptop, repo, file):
    events = [Configured(workspace="/ci", model="m", mode="plan", sandbox="docker")]
    state, _ = carry(store, laptop, repo, file, events)
    assert load_config(repo.path, {}, batch=True, resumed=state.configured).settings.mode == "plan"


ASKED = [
    UserMessage(text="Go"),
    calls(1, 2),
    ApprovalRequested(step=2, tool="shell", title="make", why="", always_rules=["shell"]),
]
YES = Decided(step=2, allowed=True, by="user", request=3)
STARTED = ToolStarted(step=2, tool="shell", title="make")


@pytest.mark.parametrize(
    "ending",
    [
        [YES],
        [
            YES.model_copy(update={"allowed": False, "answer": Answer(approved=True)}),
            TurnEnded(status="failed"),
        ],
        [YES, STARTED, result(2), Rewound(to_seq=4)],
        [STARTED, Rewound(to_seq=3), YES],
    ],
)
def test_an_approval_that_was_not_acted_on_is_asked_again(store, laptop, repo, file, ending):
    state, notes = carry(store, laptop, repo, file, ASKED + ending)
    assert state.open_steps[2].decision is None
    assert [request.always_rules for request in state.approvals.values()] == [[]]
    assert "Step 2 was approved there" in notes


def test_a_fork_finds_no_approval_either(store, laptop, repo, file):
    carry(store, laptop, repo, file, [*ASKED, YES, result(1), STARTED, result(2)])
    with closing(fork(laptop, laptop.sessions()[0], 5)) as child:
        assert child.state.open_steps[2].decision is None


def test_an_approval_that_was_acted_on_stays_in_the_record(store, laptop, repo, file):
    state, notes = carry(store, laptop, repo, file, [*ASKED, YES, STARTED, result(2), result(1)])
    assert (state.steps[2].decision.by, notes) == ("user", "")


def test_a_sub_agents_log_gets_the_same_treatment(store, laptop, repo, file):
    writing = calls(1, name="write_file", arguments='{"path": ".env", "content": "swordfish"}')
    inner = [ASKED[0], writing, result(1), calls(2), ASKED[2], YES.model_copy(update={"request": 5})]
    nested = [Delegated(step=1, event=it.model_copy(update={"seq": seq})) for seq, it in enumerate(inner, 1)]
    started = ToolStarted(step=1, tool="delegate", title="")
    state, _ = carry(store, laptop, repo, file, [UserMessage(text="Go"), calls(1), started, *nested])
    child = State(state.steps[1].delegated)
    assert (child.open_steps[2].decision, list(child.approvals)) == (None, [5])
    assert b"swordfish" not in zipfile.ZipFile(file).read("events.jsonl")


def repack(file, change):
    """Changes the members, and makes the hashes fit unless `change` has set them."""
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members.pop("manifest.json"))
    del manifest["files"]
    change(members, manifest)
    manifest.setdefault("files", {name: hashlib.sha256(data).hexdigest() for name, data in members.items()})
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, data)


def member(name, data=b"x"):
    return lambda members, manifest: members.update({name: data})


def header(**fields):
    return lambda members, manifest: manifest.update(fields)


def event(number, **fields):
    def change(members, manifest):
        lines = members["events.jsonl"].splitlines()
        lines[number - 1] = json.dumps(json.loads(lines[number - 1]) | fields).encode()
        members["events.jsonl"] = b"\n".join(lines)

    return change


BAD = {
    "parent folder": (member("../escaped"), "does not belong"),
    "absolute path": (member("/escaped"), "does not belong"),
    "path in output": (member("output/1/../../../escaped"), "does not belong"),
    "bomb": (member("output/1/0.log", bytes(2_000_000)), "unpacks to more"),
    "unlisted member": (header(files={}), "not those"),
    "wrong hash": (header(files={"events.jsonl": "0", "checkpoints.pack": "0"}), "hash"),
    "path as id": (header(id="../../x"), "id is malformed"),
    "no title": (header(title=None), "missing"),
    "newer format": (header(version=3), "Upgrade"),
    "backup": (header(format="agent-tui-backup"), "not made by"),
    "empty log": (member("events.jsonl", b""), "empty"),
    "bad pack": (member("checkpoints.pack", b"PACK" * 20), "checkpoints"),
    "unknown event": (event(2, type="teleport"), "event 2 is damaged"),
    "gap": (event(2, seq=7), "event 2 is out of sequence"),
    "endless time": (event(1, at=1e300), "impossible number"),
    "negative cost": (event(2, charge={"cost_usd": -5}), "impossible number"),
    "result without call": (event(3, step=9), "no open call"),
    "call without result": (event(3, type="note", topic="x"), "no result"),
    "step used twice": (event(4, calls=[{"id": "a", "name": "b", "arguments": "", "step": 1}]), "reuses"),
    "rewind forwards": (event(5, type="rewound", to_seq=9), "later event"),
    "bad sub-agent": (event(5, type="delegated", step=1, event={"type": "turn_resumed"}), "sub-agent"),
    "bad plan": (event(3, details={"plan": 3}), "malformed"),
    "bad folder": (event(3, details={"cwd": []}), "malformed"),
    "missing blob": (event(5, type="briefed", prompt="../x", tools="y"), "blob"),
    "missing checkpoint": (event(3, checkpoint="a" * 40), "checkpoint"),
    "path as checkpoint": (event(3, checkpoint="../../x"), "checkpoint"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_refused_with_nothing_changed(store, laptop, repo, file, monkeypatch, name):
    export_session(store, write_log(store, turn("Hello")), file)
    change, cause = BAD[name]
    repack(file, change)
    monkeypatch.setattr(bundle, "BUNDLE", replace(bundle.BUNDLE, max_bytes=1_000_000))
    laptop.project_at(repo.path, repo.workspace.identity)
    before = set(files_under(file.parent)), list(laptop.db.iterdump())
    with pytest.raises(BadArchive, match=f"nothing was changed.*{cause}"):
        import_session(laptop, repo.workspace, file)
    assert (set(files_under(file.parent)), list(laptop.db.iterdump())) == before


def test_a_cut_or_flipped_file_is_refused_or_reads_the_same(store, laptop, repo, file):
    info = write_log(store, turn("Hello"))
    export_session(store, info, file)
    whole = file.read_bytes()
    for at in range(0, len(whole), 7):
        for data in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
            file.write_bytes(data)
            try:
                import_session(laptop, repo.workspace, file)
            except SessionError as error:
                assert "nothing was changed" in str(error) or "already here" in str(error)
    assert laptop.events(info.id) == store.events(info.id)


def test_a_session_that_is_already_here_is_left_alone(store, repo, file):
    info = write_log(store, turn("Hello"))
    export_session(store, info, file)
    with pytest.raises(SessionError, match="already here"):
        import_session(store, repo.workspace, file)
    assert store.sessions() == [info]
