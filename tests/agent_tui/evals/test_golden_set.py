import shutil

import pytest

from agent_tui.errors import UsageError
from agent_tui.evals.golden_set import load_set, load_variant, select_tasks
from agent_tui.evals.layers import fingerprint
from tests.support.evals import write_task


def test_a_set_has_files_and_folders_but_not_their_samples(tasks):
    write_task(tasks, "b")
    write_task(tasks / "a", "task", repository={"folder": "repo"})
    (tasks / "a" / "repo").mkdir()
    (tasks / "a" / "repo" / "pyproject.toml").write_text("[project]")
    (tasks / "._b.toml").write_bytes(b"\0")
    assert [task.name for task in load_set(tasks)] == ["a", "b"]
    assert [task.name for task in load_set(tasks / "a") + load_set(tasks / "b.toml")] == ["a", "b"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_the_same_task(tasks, encoding):
    path = tasks / "task.toml"
    tasks.mkdir()
    text = "version = 1\nprompt = 'Café'\nchecks = 'true'\n[repository.files]\na = '''\n1\n2\n'''\n"
    path.write_text(text, "utf-8")
    before = fingerprint(load_set(path)[0])
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert fingerprint(load_set(path)[0]) == before


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"version": None}, "lacks `version`"),
        ({"version": 2}, "needs a later agent-tui"),
        ({"prompt": " "}, "must not be empty"),
        ({"checks": None}, "nothing would grade"),
        ({"rubrik": ["x"]}, "Did you mean `rubric`"),
        ({"hidden": {"rubric": ["x"]}}, "Move `rubric` above"),
        ({"checks": [{"run": "true", "expect": "("}]}, "not a regular expression"),
        ({"hidden": {"files": {"../x": ""}}}, "must be relative"),
        ({"hidden": {"files": {".git/config": ""}}}, "must be relative"),
        ({"repository": {"folder": "gone"}}, "is not a folder"),
        ({"repository": {"url": "https://example.org/r.git"}}, "`url` and `commit` together"),
        ({"repository": {"url": "https://example.org/r.git", "commit": "main"}}, "a commit's hash"),
        ({"settings": {"api_base": "http://example.org"}}, "not a key"),
    ],
)
def test_a_faulty_task_is_refused_with_its_file_and_the_fix(tasks, keys, complaint):
    write_task(tasks, "broken", **keys)
    with pytest.raises(UsageError, match=complaint) as raised:
        load_set(tasks)
    assert "broken.toml" in str(raised.value)


def test_tasks_are_chosen_by_glob_and_tag(tasks):
    for name, tag in (("py-a", "easy"), ("py-b", "hard"), ("js-a", "easy")):
        write_task(tasks, name, tags=[tag])
    assert [task.name for task in select_tasks(load_set(tasks), ["py-*"], ["easy"])] == ["py-a"]
    with pytest.raises(UsageError, match="No task is called go"):
        select_tasks(load_set(tasks), ["py-a", "go"])


def test_a_fingerprint_follows_the_files_and_not_the_place(tasks):
    (tasks / "repo").mkdir(parents=True)
    (tasks / "repo" / "a.txt").write_text("one")
    write_task(tasks, "a", repository={"folder": "repo"})
    moved = shutil.copytree(tasks, tasks.with_name("moved"))
    assert fingerprint(load_set(moved)[0]) == fingerprint(load_set(tasks)[0])
    (moved / "repo" / "a.txt").write_text("two")
    assert fingerprint(load_set(moved)[0]) != fingerprint(load_set(tasks)[0])


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("prompt = 'Be brief.'", "must hold {prompt}"),
        ("settings.efort = 'low'", "Did you mean `effort`"),
        ("settings.model = 'x'", "with --model"),
    ],
)
def test_a_faulty_variant_is_refused(tmp_path, text, complaint):
    (tmp_path / "terse.toml").write_text(f"version = 1\n{text}")
    with pytest.raises(UsageError, match=complaint):
        load_variant(str(tmp_path / "terse.toml"))


def test_a_variant_among_the_tasks_is_named_as_one(tasks):
    write_task(tasks, "a")
    (tasks / "careful.toml").write_text('version = 1\nprompt = "{prompt} Take care."')
    with pytest.raises(UsageError, match="is a variant, not a task"):
        load_set(tasks)
    (tasks / "variants").mkdir()
    (tasks / "careful.toml").rename(tasks / "variants" / "careful.toml")
    assert [task.name for task in load_set(tasks)] == ["a"]
