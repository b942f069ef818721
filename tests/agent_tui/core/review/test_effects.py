import os
import subprocess

import pytest

from agent_tui.config.settings import Settings
from agent_tui.config.trust import tightens
from agent_tui.core.review.mode import ReviewMode
from agent_tui.core.signals import Notice
from agent_tui.errors import UsageError
from agent_tui.models.scripted import call
from agent_tui_sandboxes.backends.doctor import check_layer
from agent_tui_sandboxes.backends.profiles import SandboxProfile
from agent_tui_sandboxes.layers.apply import Applier
from agent_tui_sandboxes.layers.pool import Layers
from agent_tui_sessions.errors import SessionError
from agent_tui_sessions.events import ApprovalRequested, ToolFinished, ToolStarted
from agent_tui_sessions.records import Answer
from tests.support.checkpoints import picture
from tests.support.engines import logged, next_approval, opened, run_turn
from tests.support.history import ScriptedHistory, edit, sh
from tests.support.sandboxes import BWRAP, DOCKER

pytestmark = pytest.mark.bwrap
REVIEW = {"mode": "review", "sandbox": "bwrap"}
PAUSING = {**REVIEW, "batch": True, "on_ask": "pause"}
YES = Answer(approved=True)
LINES = "".join(f"line {number}\n" for number in range(40))


@pytest.fixture(autouse=True)
def project(repo):
    repo.commit({"a.txt": "one\n", "b.txt": LINES, "src/pkg/m.py": "x = 1\n", ".gitignore": "data/\n"})


def results(engine):
    return [event.text for event in logged(engine, ToolFinished)]


def held(engine):
    return list(engine.parts.folder.glob("reviews/*/*"))


async def answer(engine, given=YES):
    request = await next_approval(engine)
    engine.decide(request.seq, given)
    return request


async def review(repo, *replies, given=YES, **settings):
    """Runs a turn that asks once. Returns the request, and the closed engine."""
    async with opened(repo, replies, **REVIEW | settings) as engine:
        engine.send("Go.")
        request = await answer(engine, given)
        assert await engine.wait() == "done"
    return request, engine


async def resume(repo, paused, given=YES, **settings):
    async with opened(repo, session=paused.id, **REVIEW | settings) as engine:
        await answer(engine, given)
        engine.carry_on()
        assert await engine.wait() == "done"
    return engine


@pytest.mark.parametrize("sandbox", [BWRAP, DOCKER])
async def test_a_fix_between_two_test_runs_takes_one_approval(repo, sandbox):
    test = sh("python3 -c 'import src.pkg.m as m; print(m.x)'; ls src/pkg")
    request, engine = await review(repo, test, edit("src/pkg/m.py", "1", "22"), test, sandbox=sandbox)
    assert request.tool == "edit_file" and len(logged(engine, ApprovalRequested)) == 1
    before, _, after = results(engine)
    assert before.startswith("1\n") and after.startswith("22\n")
    assert os.listdir(repo.path / "src/pkg") == ["m.py"]


@pytest.mark.parametrize("sandbox", [BWRAP, DOCKER])
async def test_every_kind_of_change_waits_and_is_applied_as_it_was_made_and_undone(repo, tmp_path, sandbox):
    repo.write({"data/rows.csv": "1\n", "was_file": "f", "was_folder/in": "i", "again/old": "o", "tool": "t"})
    (repo.path / "was_link").symlink_to("src")
    command = """
        sed -i s/one/two/ a.txt; rm b.txt; chmod +x tool; ln -s a.txt link; mkdir empty
        python3 -c 'import os; os.rename("src", "lib")'
        echo 2 >> data/rows.csv; printf 'a\\0b' > binary; head -c 3000000 /dev/zero > large
        rm was_file was_link; mkdir was_file was_link; echo n > was_file/n; echo p > was_link/pkg
        rm -r was_folder again; echo f > was_folder; mkdir again; echo new > again/new
        printf 'caf\\351\\n' > "$(printf 'odd\\377\\nname')"; echo finished
    """
    expected = tmp_path / "expected"
    subprocess.run(["cp", "-a", repo.path, expected], check=True)
    subprocess.run(["bash", "-ec", command], cwd=expected, check=True)
    before = picture(repo.path)
    async with opened(repo, [sh(command)], mode="review", sandbox=sandbox) as engine:
        engine.send("Go.")
        request = await next_approval(engine)
        assert picture(repo.path) == before
        summaries = {file.path: file.summary for file in request.effect.files}
        assert summaries.items() >= {
            "a.txt": "modified",
            "b.txt": "deleted",
            "tool": "mode 644 → 755",
            "link": "added, link to a.txt",
            "empty/": "added",
            "lib/pkg/m.py": "renamed from src/pkg/m.py",
            "data/rows.csv": "modified",
            "binary": "added, binary, 3 bytes",
            "large": "added, not shown, 3,000,000 bytes",
            "was_folder": "was a folder, is now a file",
        }.items()  # fmt: skip
        assert "-one\n+two\n" in request.diff and "finished" in request.effect.output
        engine.decide(request.seq, YES)
        await engine.wait()
        assert picture(repo.path) == picture(expected)
        [result] = logged(engine, ToolFinished)
        assert {"a.txt", "b.txt", "lib/pkg/m.py"} <= {change.path for change in result.changes}
        assert result.details["review"] == "kept" and "kept all" in result.text and not held(engine)
        await ScriptedHistory(engine).go("undo")
        assert picture(repo.path) == before


async def test_only_the_chosen_files_and_hunks_are_kept_and_the_model_is_told(repo):
    command = sh("sed -i 's/line 2$/TOP/; s/line 37/END/' b.txt; echo 2 > a.txt; mkdir -p x y; touch x/1 y/2")
    request, engine = await review(repo, command, given=Answer(approved=True, hunks=[2, 4]))
    assert [(file.path, file.hunks) for file in request.effect.files] == [
        ("a.txt", [0]), ("b.txt", [1, 2]), ("x/1", [3]), ("y/2", [4])
    ]  # fmt: skip
    assert (repo.path / "b.txt").read_text() == LINES.replace("line 37", "END")
    assert (repo.path / "a.txt").read_text() == "one\n"
    assert (repo.path / "y/2").exists() and not (repo.path / "x").exists()
    assert (
        "left out its changes to: a.txt, x/1" in results(engine)[0] and "part of: b.txt" in results(engine)[0]
    )


async def test_rejected_changes_are_gone_for_the_next_command(repo):
    no = Answer(approved=False, reason="I need it")
    _, engine = await review(repo, sh("rm a.txt; echo did"), sh("cat a.txt"), given=no)
    first, second = logged(engine, ToolFinished)
    assert first.outcome == "rejected" and "did" in first.text and "I need it" in first.text
    assert second.text.startswith("one") and not first.changes and not held(engine)


async def test_a_waiting_effect_survives_a_restart_and_spares_newer_saves(repo):
    command = sh("echo $RANDOM$RANDOM | tee a.txt b.txt new.txt src/n; rm -r src/pkg")
    paused = await run_turn(repo, [command], **PAUSING)
    [request] = logged(paused, ApprovalRequested)
    mine = {"a.txt": "mine\n", "new.txt": "mine\n", "src/pkg/later.py": "mine\n"}
    repo.write(mine | {"b.txt": LINES})  # saved again as it was
    engine = await resume(repo, paused)
    assert {name: (repo.path / name).read_text() for name in mine} == mine
    assert (repo.path / "b.txt").read_text().strip() == request.effect.output.split()[0]
    assert len(logged(engine, ToolStarted)) == 1 and "a.txt (it has changed since" in results(engine)[0]
    assert [it.path for it in logged(engine, ToolFinished)[0].changes] == ["b.txt", "src/n", "src/pkg/m.py"]


async def test_a_save_made_while_the_command_runs_is_not_overwritten(repo):
    command = sh("echo it >> a.txt; echo new > n; echo waiting; until [ -e /tmp/go ]; do sleep .02; done")
    async with opened(repo, [command], **REVIEW) as engine:
        engine.send("Go.")
        async for item in engine.subscribe():
            if getattr(item, "text", "").startswith("waiting"):
                break
        repo.write({"a.txt": "mine\n"})
        (next(engine.parts.folder.glob("running/*/tmp")) / "go").touch()
        assert [file.path for file in (await answer(engine)).effect.files] == ["n"]
        await engine.wait()
    assert (repo.path / "a.txt").read_text() == "mine\n" and "saved by someone else" in results(engine)[0]


async def test_an_apply_that_was_cut_short_is_finished_and_can_be_undone_whole(repo, monkeypatch):
    before = picture(repo.path)
    paused = await run_turn(repo, [sh("echo 2 > a.txt; echo 2 > b.txt")], **PAUSING)
    async with opened(repo, session=paused.id, **REVIEW) as engine:
        await answer(engine)
        step = engine.state.open_steps[1]
        effects, apply = engine.extension(ReviewMode).effects, Applier.apply
        with monkeypatch.context() as patch:
            patch.setattr(Applier, "apply", lambda self, kept: apply(self, {0: None}))
            await effects.settle(step, await effects.decide(step))
    async with opened(repo, session=paused.id, **REVIEW) as engine:
        engine.carry_on()
        await engine.wait()
        assert "kept all" in results(engine)[0] and (repo.path / "b.txt").read_text() == "2\n"
        await ScriptedHistory(engine).go("undo")
    assert picture(repo.path) == before


async def test_an_interrupted_review_changes_nothing_and_undo_leaves_the_users_edits(repo):
    async with opened(repo, [sh("rm a.txt")], **REVIEW) as engine:
        engine.send("Go.")
        request = await next_approval(engine)
        for wrong in (Answer(approved=True, hunks=[1]), Answer(approved=True, arguments='{"command": "ls"}')):
            with pytest.raises(UsageError):
                engine.decide(request.seq, wrong)
        repo.write({"b.txt": "mine\n"})
        engine.cancel()
        await engine.wait()
        with pytest.raises(SessionError, match="nothing to undo"):
            await ScriptedHistory(engine).plan_undo()
    assert (repo.path / "a.txt").exists() and "dropped" in results(engine)[0] and not held(engine)


async def test_changes_that_are_no_longer_stored_are_not_made_by_running_the_command_again(repo):
    paused = await run_turn(repo, [sh("rm a.txt")], **PAUSING)
    subprocess.run(["rm", "-rf", *held(paused)], check=True)
    engine = await resume(repo, paused)
    assert (repo.path / "a.txt").exists() and "none was applied" in results(engine)[0]


async def test_secrets_deny_rules_and_protected_paths_hold(repo):
    repo.write({"src/.env": "API_KEY=sk-live-0123456789abcdef\n"})
    command = """
        cat src/.env; rm -f src/.env; mv src moved; f=b.txt; python3 -c "open('$f', 'w')"; echo 2 > a.txt
        python3 -c "import os; os.mkdir('.agent' + '-tui'); open('.agent' + '-tui/config.toml', 'w')"
        git init -q sub; git -C sub config core.fsmonitor evil; cp a.txt sub/.git/hooks/pre-commit
        printf 'TOKEN=ghp_%036d\\n' 7 > .env.local
    """
    request, engine = await review(repo, sh(command), deny=["write(b.txt)"])
    assert [file.path for file in request.effect.files] == [".env.local", "a.txt", "sub/.git/"]
    assert "sk-live" not in request.effect.output and "ghp_" not in request.diff
    assert (repo.path / "b.txt").read_text() == LINES and not (repo.path / ".agent-tui").exists()
    assert "sk-live" in (repo.path / "src/.env").read_text()
    assert "evil" not in (repo.path / "sub/.git/config").read_text()
    assert not (repo.path / "sub/.git/hooks/pre-commit").exists() and "write(b.txt)" in results(engine)[0]


async def test_plan_mode_holds_over_a_yes(repo):
    paused = await run_turn(repo, [sh("rm a.txt")], **PAUSING)
    engine = await resume(repo, paused, mode="plan")
    assert (repo.path / "a.txt").exists() and "Plan mode is read-only" in results(engine)[0]


async def test_a_write_rule_keeps_changes_unasked_but_a_shell_rule_does_not(repo):
    replies = sh("touch src/new"), sh("touch other")
    request, engine = await review(repo, *replies, allow=["write(src/**)", "shell(touch *)"])
    assert request.step == 2 and logged(engine, ToolFinished)[0].changes[0].path == "src/new"


async def test_caches_serve_later_commands_but_stay_out_of_the_folder_and_dependencies_are_reviewed(repo):
    tag = "echo Signature: 8a477f597d28d172789f06886806bc55 >"
    replies = [
        sh(
            f"mkdir -p target src/__pycache__ node_modules/.cache; {tag} target/CACHEDIR.TAG; "
            "echo 1 | tee target/app .coverage"
        ),
        sh("mkdir -p node_modules/p; touch node_modules/p/{1,2}.js; echo 2 >> target/app"),
        sh("cat target/app; ls node_modules/p"),
    ]
    request, engine = await review(repo, *replies)
    assert [(file.path, file.summary) for file in request.effect.files] == [
        ("node_modules/", "dependencies: 2 added")
    ]
    assert "out of the user's folder" in results(engine)[0] and results(engine)[2].startswith("1\n2\n1.js")
    assert not any((repo.path / name).exists() for name in ("target", "src/__pycache__", ".coverage"))
    request, _ = await review(repo, sh(f"{tag} src/CACHEDIR.TAG; rm src/pkg/m.py"))
    assert [file.path for file in request.effect.files] == ["src/CACHEDIR.TAG", "src/pkg/m.py"]


@pytest.mark.parametrize("sandbox", [BWRAP, DOCKER])
async def test_a_job_asks_first_and_commands_reach_it_but_leave_no_process(repo, sandbox):
    server = call("shell", command="cd /tmp; python3 -m http.server 8123 -b 127.0.0.1", background=True)
    fetch = "python3 -c \"import urllib.request as r; print(r.urlopen('http://127.0.0.1:8123/f').read())\""
    replies = [
        sh("echo shared > /tmp/f; (sleep .2; touch late) &"),
        server,
        sh(f"for _ in $(seq 100); do {fetch} 2>/dev/null && break; sleep .1; done; ls"),
    ]
    request, engine = await review(repo, *replies, sandbox=sandbox)
    assert request.step == 2 and request.effect is None
    assert "were ended" in results(engine)[0]
    assert "shared" in results(engine)[2] and "late" not in results(engine)[2]


@pytest.mark.parametrize("sandbox", ["local", "bwrap"])
async def test_without_a_layer_it_says_why_and_asks_first(repo, monkeypatch, sandbox):
    monkeypatch.setattr("agent_tui_sandboxes.layers.pool.mount_points", lambda: [repo.path / "src"])
    why = {"local": "needs Docker or bubblewrap", "bwrap": "Another file system is mounted"}[sandbox]
    async with opened(repo, [sh("touch n")], mode="review", sandbox=sandbox) as engine:
        items = engine.subscribe()
        engine.send("Go.")
        request = await answer(engine)
        await engine.wait()
    assert request.effect is None and why in request.why and (repo.path / "n").exists()
    assert sum([isinstance(item, Notice) and why in item.text async for item in items]) == 1


async def test_a_sub_agents_command_is_reviewed_after_a_restart(repo):
    paused = await run_turn(repo, [call("delegate", role="general", task="Tidy."), sh("rm a.txt")], **PAUSING)
    assert repo.has("a.txt") and len(held(paused)) == 1
    engine = await resume(repo, paused)
    assert not repo.has("a.txt") and not held(engine)
    assert "kept all" in engine.model.requests[0].messages[-1].text


async def test_a_command_sees_what_another_step_put_where_no_checkpoint_looks(repo):
    repo.write({"node_modules/old": ""})
    look = sh("cat node_modules/new")
    _, engine = await review(repo, look, sh("echo installed > node_modules/new", on_host=True), look)
    assert results(engine)[2].startswith("installed")


async def test_a_secret_file_that_the_user_has_removed_does_not_come_back_as_a_change(repo):
    repo.write({".env": "API_KEY=sk-live-0123456789abcdef\n"})
    async with opened(repo, [sh("touch one"), sh("touch two"), sh("touch three")], **REVIEW) as engine:
        engine.send("Go.")
        await answer(engine)
        (repo.path / ".env").unlink()
        requests = [await answer(engine), await answer(engine)]
        await engine.wait()
    assert [file.path for it in requests for file in it.effect.files] == ["two", "three"]


@pytest.mark.parametrize("sandbox", [BWRAP, DOCKER])
@pytest.mark.parametrize("name", [".env", "src/pkg/.env"])
async def test_a_secret_file_removed_just_as_a_layer_starts_is_no_change(repo, monkeypatch, sandbox, name):
    repo.write({name: "API_KEY=sk-live-0123456789abcdef\n"})
    plan_mounts = Layers._mounts

    def then_remove(*given):
        mounts = plan_mounts(*given)
        (repo.path / name).unlink(missing_ok=True)
        return mounts

    monkeypatch.setattr(Layers, "_mounts", then_remove)
    request, _ = await review(repo, sh("touch one"), sandbox=sandbox)
    assert [file.path for file in request.effect.files] == ["one"] and not repo.has(name)


def test_a_repository_cannot_swap_edit_and_review_mode_unasked():
    pairs = [("review", "edit"), ("edit", "review"), ("review", "ask"), ("review", "auto"), ("ask", "review")]
    assert [tightens("mode", new, Settings(mode=old)) for new, old in pairs] == [False] * 3 + [True] * 2


def test_doctor_says_whether_there_is_a_layer(repo):
    assert check_layer("bwrap", repo.workspace, SandboxProfile())[1]
    _, works, why = check_layer("local", repo.workspace, SandboxProfile())
    assert not works and "behaves as ask mode. It needs Docker or bubblewrap" in why
