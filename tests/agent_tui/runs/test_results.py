import os
import shutil

from agent_tui.config import paths
from agent_tui.history.checkpoint_storage import delete_sessions
from agent_tui.models.scripted import call
from agent_tui.runs import worktrees as run_worktrees
from agent_tui.runs.records import Cancel, Decide, Resume
from agent_tui_sandboxes.backends.isolation.dependencies import Dependencies
from agent_tui_sandboxes.backends.isolation.toolchains import find_toolchains
from agent_tui_sandboxes.git.results import bring_branch
from agent_tui_sessions.records import Answer
from tests.support.obedient import commands
from tests.support.runs import run_to_end, spec_for, worktrees


def files_of(repo, run):
    return repo.git("diff", "--name-only", "main", run.branch).split()


async def test_the_work_becomes_a_branch_and_a_patch_and_the_checkout_is_untouched(ledger, repo):
    repo.write({"README.md": "Mine, uncommitted.\n", "node_modules/left-pad/index.js": "padded"})
    before = repo.git("status", "--porcelain", "--branch")
    work = r"printf '\0\377' > logo.bin; cp node_modules/left-pad/index.js copy.js; echo KEY=1 > .env"
    run = ledger.add(spec_for(repo, commands(work), {"check": "touch report.xml"}))

    run = await run_to_end(ledger, run)

    assert (run.status, run.branch, run.result["check"]["passed"]) == ("done", f"agent-tui/{run.id}", True)
    assert files_of(repo, run) == ["copy.js", "logo.bin"]
    assert repo.git("status", "--porcelain", "--branch") == before
    assert (worktrees(), len(repo.git("worktree", "list").splitlines())) == ([], 1)
    repo.write({"work.patch": ledger.patch(run.id)})
    repo.git("apply", "work.patch")
    assert (repo.read("logo.bin"), repo.read("copy.js")) == (b"\0\xff", b"padded")


async def test_the_files_of_a_new_nested_repository_are_part_of_the_work(ledger, repo):
    repo.commit({".gitignore": "*.log\n"})
    work = "git init -q app; git init -q app/lib; git init -q bare; touch app/a app/a.log app/.env app/lib/b"

    run = await run_to_end(ledger, ledger.add(spec_for(repo, commands(f"{work}; echo KEY=1 > app/.env"))))

    assert files_of(repo, run) == ["app/a", "app/lib/b"]


async def test_a_resumed_run_adds_to_its_branch_unless_someone_else_has(ledger, repo):
    run = await run_to_end(ledger, ledger.add(spec_for(repo, commands("echo 1 >> log"))))
    ledger.post(run.id, Resume(commands("echo 2 >> log")))
    second = await run_to_end(ledger, run)
    assert repo.git("rev-list", f"main..{run.branch}").split() == [second.commit, run.commit]

    repo.git("switch", "-q", run.branch)
    repo.commit({"mine": "x"})
    repo.git("switch", "-q", "main")
    ledger.post(run.id, Resume(commands("echo 3 >> log")))
    third = await run_to_end(ledger, run)

    assert files_of(repo, run) == ["log", "mine"]
    assert (third.branch, repo.git("show", f"{third.branch}:log")) == (f"{run.branch}-3", "1\n2\n3\n")


async def test_the_agents_own_commits_survive_the_loss_of_its_worktree_and_clone(ledger, repo, monkeypatch):
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.org")
    settings = {"ask": ["shell(cat *)"], "allow": ["git_commit"]}
    run = ledger.add(spec_for(repo, settings=settings, repository=repo.path.as_uri(), base="main"))
    commit = call("git_commit", paths=["a"], message="Add a")
    replies = [call("shell", command="echo 1 | tee a b"), commit, call("shell", command="cat a b > c")]
    run = await run_to_end(ledger, run, replies)
    shutil.rmtree(paths.worktrees_folder())
    repo.commit({"later": "x"})

    ledger.post(run.id, Decide(ledger.approvals(run.id)[0].seq, Answer(approved=True)))
    run = await run_to_end(ledger, run, [])

    assert (run.status, run.branch) == ("done", None)
    assert bring_branch(repo.path, "work", run.base_commit, run.commit, ledger.pack(run.id))
    assert repo.git("log", "--format=%s", "main..work").splitlines() == ["Do the task.", "Add a"]
    assert repo.git("show", "work:c") == "1\n1\n"
    assert [run_worktrees.remove_unused_clones(seconds) for seconds in (600, -1)] == [0, 1]


async def test_work_is_kept_where_its_branch_cannot_be_made(ledger, repo):
    repo.git("branch", "agent-tui")

    run = await run_to_end(ledger, ledger.add(spec_for(repo, commands("echo one > a"))))

    assert (run.status, run.branch, b"+one" in ledger.patch(run.id)) == ("done", None, True)
    assert "no branch could be made" in run.error


async def test_a_parked_worktree_goes_once_its_run_has_ended(ledger, repo):
    run = await run_to_end(ledger, ledger.add(spec_for(repo, commands("touch a"), {"mode": "ask"})))
    assert run_worktrees.remove_stray_worktrees(ledger.store) == 0

    ledger.post(run.id, Cancel())

    assert (run_worktrees.remove_stray_worktrees(ledger.store), worktrees()) == (1, [])
    assert len(repo.git("worktree", "list").splitlines()) == 1


async def test_a_run_that_cannot_start_says_why_and_can_be_resumed(ledger, repo):
    run = await run_to_end(ledger, ledger.add(spec_for(repo, base="next")))
    assert (run.status, run.error) == ("failed", f"{repo.path} has no branch, tag or commit 'next'.")

    repo.git("branch", "next")
    run = await run_to_end(ledger, ledger.post(run.id, Resume()))
    assert (run.status, run.commit, run.branch, ledger.patch(run.id)) == ("done", None, None, b"")

    delete_sessions(ledger.store, [ledger.store.find(run.id)])
    run = await run_to_end(ledger, ledger.post(run.id, Resume("More.")))
    assert "has been deleted" in run.error


def test_a_worktree_has_its_own_tools_and_takes_its_volumes_with_it(repo, monkeypatch):
    repo.write({".venv/bin/tool": ""})
    monkeypatch.setenv("PATH", f"{repo.path}/.venv/bin:{os.environ['PATH']}")
    locked = run_worktrees.LockedWorktree("0123456789ab", 1, repo.path)
    locked.create(repo.git("rev-parse", "HEAD").strip(), str(repo.path))
    state = paths.project_folder("any")
    [own], [users] = (
        Dependencies(root, state, "image").volumes() for root in (locked.worktree.root, repo.path)
    )

    search_path = find_toolchains(locked.workspace(".")).variables["PATH"]
    locked.remove()

    assert search_path.startswith(f"{locked.worktree.root}/.venv/bin:")
    assert (own.source.exists(), users.source.exists()) == (False, True)
