"""What a release is made with."""

import shutil
import subprocess
from pathlib import Path

import pytest

from agent_tui import __version__
from tests.support.public_interface import RELEASED, facts, promised

ROOT = Path(__file__).parents[1]
# Removed on purpose. The changelog has the upgrade step for each.
WITHDRAWN = {"setting Web.search_engine_id"}


def notes(tag, root=ROOT):
    return subprocess.run(["bash", root / ".ci/release-notes", tag], capture_output=True, text=True)


@pytest.fixture
def project(tmp_path):
    for name in (".ci/release-notes", "agent_tui/__init__.py", "docs/changelog.md"):
        (tmp_path / name).parent.mkdir()
        shutil.copy(ROOT / name, tmp_path / name)
    return tmp_path


def test_the_changelog_covers_this_version():
    assert notes(f"v{__version__}").returncode == 0


def test_the_notes_are_one_section_of_the_changelog(project):
    sections = f"## 99.0\nLater.\n## {__version__}\nThis one.\n## 0.0\nEarlier.\n"
    (project / "docs/changelog.md").write_text(sections)
    assert notes(f"v{__version__}", project).stdout == "This one.\n"


def test_a_tag_of_another_version_is_refused():
    refused = notes("v0.0.0")
    assert refused.returncode == 1
    assert __version__ in refused.stderr


def test_a_version_that_the_changelog_lacks_is_refused(project):
    (project / "docs/changelog.md").write_text("## 0.0\nEarlier.\n")
    refused = notes(f"v{__version__}", project)
    assert refused.returncode == 1
    assert "changelog.md" in refused.stderr


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_the_workflows_pass_actionlint():
    workflows = sorted((ROOT / ".github/workflows").glob("*.yml"))
    linted = subprocess.run(["actionlint", *workflows], cwd=ROOT, capture_output=True, text=True)
    assert (len(workflows), linted.returncode, linted.stdout) == (2, 0, "")


def test_the_interface_of_this_version_is_on_record():
    assert (RELEASED / f"{__version__}.txt").exists(), "Run: python -m tests.support.public_interface"


@pytest.mark.parametrize("record", sorted(RELEASED.glob("*.txt")), ids=lambda record: record.stem)
def test_nothing_that_the_docs_of_a_release_showed_has_gone(record):
    assert set(record.read_text().splitlines()) - set(facts()) - WITHDRAWN == set()


def test_only_what_one_user_page_shows_as_code_is_promised(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "README.md").write_text("Run `agent-tui undo --json`. It has no --force.")
    (tmp_path / "docs/queue.md").write_text("```sh\nagent-tui queue add --dry-run\n```")
    (tmp_path / "docs/architecture.md").write_text("`undo --skip-conflicts`")
    assert [fact for fact in promised(facts(), tmp_path) if fact.startswith("agent-tui")] == [
        "agent-tui queue",
        "agent-tui queue add",
        "agent-tui undo",
        "agent-tui undo --json",
    ]
