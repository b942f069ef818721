import os

import pytest

from agent_tui_sandboxes.files.walk import Walk

FILES = [
    "a.log",
    "b.txt",
    "#c",
    "!d",
    "e ",
    "x/a.log",
    "x/b.txt",
    "x/y/a.log",
    "x/y/z/f",
    "y/x",
    "z/[g]",
    "é/1",
]
RULES = [
    "*.log\n!x/a.log",
    "!a.log\n*.log",
    "/b.txt\r\ny/\r\n",
    "\ufeffx/",
    "x/*\n!x/y",
    "x/\n!x/b.txt",
    "**/y/*.log",
    "x/**/f",
    "x/**",
    "*\n!*/\n!*.txt",
    "#c\n\\!d",
    "\\#c\nb.txt   \ne\\ ",
    "[a-b].*\n[[:digit:]]",
    "[!a].???\n\\[g\\]",
    "*.l*g\n[\n[9-0]\né",
    "/**/a.log\nx**",
]


@pytest.mark.parametrize("rules", RULES)
def test_the_walk_leaves_out_what_git_does(repo, rules):
    repo.write({**dict.fromkeys(FILES, ""), ".gitignore": rules})
    by_git = repo.git("-c", "core.excludesFile=", "ls-files", "-z", "--others", "--exclude-standard")
    walked = {
        os.path.relpath(path, repo.path) for path in Walk(repo.workspace, repo.path, lambda: None).paths()
    }
    assert walked - {"README.md"} == set(by_git.split("\0")) - {""}
