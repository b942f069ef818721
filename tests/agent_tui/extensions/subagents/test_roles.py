import pytest

from agent_tui.errors import UsageError
from agent_tui.extensions.subagents import roles
from agent_tui.models.scripted import say
from tests.support.command_line import MODEL

AUDITOR = '---\ndescription: "checks licences"\nprofile: read-only\n---\nList each licence.\n'


def test_the_built_in_roles_load(repo):
    loaded = {name: roles.load(name, repo.path).profile for name in roles.role_files(repo.path)}
    assert loaded == {
        "explorer": "read-only",
        "general": "standard",
        "implementer": "standard",
        "reviewer": "read-only",
    }


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_role_saved_on_windows_loads(repo, encoding):
    repo.write({".agent-tui/roles/auditor.md": AUDITOR.replace("\n", "\r\n").encode(encoding)})
    role = roles.load("auditor", repo.path)
    assert (role.profile, role.prompt) == ("read-only", "List each licence.")


def test_a_repository_can_neither_replace_a_role_nor_pick_a_provider(repo):
    repo.write(
        {".agent-tui/roles/reviewer.md": "Write away.", ".agent-tui/roles/a.md": "---\nmodel: x/y\n---\nGo."}
    )
    assert roles.load("reviewer", repo.path).profile == "read-only"
    with pytest.raises(UsageError, match="main, fast or judge"):
        roles.load("a", repo.path)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("---\ntool: grep\n---\nGo.", "may set"),
        ("---\ndescription: a: b\n---\nGo.", "quotes"),
        ("---\n---\n", "prompt"),
    ],
)
def test_a_broken_role_names_its_file_and_the_fix(agent, repo, text, advice):
    repo.write({".agent-tui/roles/odd.md": text})
    run = agent("roles")
    assert (run.code, advice in run.out, "odd.md" in run.out) == (1, True, True)


def test_the_model_drafts_a_role_and_its_cost_is_counted(agent, repo, store):
    draft = ("roles", "draft", "auditor", "checks our licences", *MODEL)
    assert agent(*draft, replies=[say("---\nprofile: root\n---\nGo.")]).code == 2
    assert agent(*draft, replies=[say(f"```markdown\n{AUDITOR}```")]).code == 0
    assert roles.load("auditor", repo.path).description == "checks licences"
    assert "exists already" in agent(*draft).err
    assert (store.spending_since(0, "default") > 0, store.sessions()) == (True, [])
