"""These commands are only ever judged, never run."""

import pytest

from tests.support.policies import ROOT, judge_command

RM = ["shell(rm *)"]


@pytest.mark.parametrize(
    "command",
    [
        *("rm", "echo a && rm k", "false || rm k", "ls; rm k", "ls\nrm k", "ls | rm k", "rm k &", "! rm k"),
        *("echo $(rm k)", "echo `rm k`", 'echo "a $(rm k)"', "cat <(rm k)", "a=$(rm k)", "export A=$(rm k)"),
        *("echo `echo \\`rm k\\``", 'echo "${a:-$(rm k)}"', "ls > $(rm k)", '[ -n "$(rm k)" ]'),
        *("(rm k)", "{ rm k; }", "for f in a; do rm $f; done", "while rm k; do :; done", "f() { rm k; }"),
        *("if true; then rm k; fi", "case a in a) rm k;; esac", "cat <<E\n$(rm k)\nE", "cat <<E\n`rm k`\nE"),
        *("cat <<E\n  $(rm k)\nE", "cat <<E && rm k\na\nE", "bash <<E\nrm k\nE", "sh <<< 'rm k'"),
        *("env A=1 rm k", "env -i -u A rm k", "env --un A rm k", "env -S 'rm k'", "A=1 rm k", "time rm k"),
        *("ls | xargs rm", "xargs -n 1 -I{} rm {}", "xargs -0 sh -c 'rm \"$1\"'", "find . -exec rm {} +"),
        *("find . -exec ls {} \\; -execdir rm {} \\;", "sudo -u root rm k", "timeout -s KILL 5 rm k"),
        *("nohup nice -n5 rm k", "command rm k", "exec rm k", "eval 'rm k'", "eval rm k", "trap 'rm k' EXIT"),
        *("bash -c 'rm k'", "sh -ec 'ls; rm k'", "bash -o pipefail -c \"sh -c 'rm k'\"", "watch -n 1 rm k"),
        *("uv run --with x rm k", "busybox rm k", "flock lock -c 'rm k'", "su -c 'rm k'", "alias x='rm k'"),
        *("/bin/rm k", "./rm k", "../bin/RM k", '"$dir/rm" k', "/usr/bin/env /bin/rm k", "> log rm k"),
        *("\\rm k", "r\\m k", "'rm' k", 'r""m k', "$'\\x72m' k", "r\\\nm k", "ls\n\\rm k", "rm\tk"),
    ],
)
def test_a_deny_rule_finds_its_command_anywhere(command):
    verdict = judge_command(command, "auto", allow=["shell"], deny=RM)
    assert (verdict.action, verdict.rule) == ("deny", "shell(rm *)")


@pytest.mark.parametrize(
    "command",
    [
        *("$program k", "$(which rm) k", "r$m k", "{r,}m k", "/bin/r? k", 'bash -c "$text"', "eval $text"),
        *("echo rm k | sh", "sh < script", "xargs -I{} {} k", "timeout $x", "source <(ls)", "coproc rm k"),
        *("echo 'open", "ls &&", "echo ${a:-`rm k`}", "echo ${a#$(rm k)}", "echo \\ #; rm k", "ls\0"),
        *("time { rm k; }", "echo a\\\n#; rm k", "cat <<E\nE #\n'\nE\nrm k\n'", "echo `ls` `rm k`"),
        pytest.param("echo " + "a " * 150_000, id="huge"),
        pytest.param("(" * 3000 + "ls" + " )" * 3000, id="deep"),
        pytest.param("env " * 100 + "ls", id="wrapped"),
    ],
)
def test_the_unknown_asks_only_where_it_could_matter(command):
    guarded = judge_command(command, "auto", deny=RM)
    assert (guarded.action, guarded.rule, guarded.always_rules) == ("ask", "shell(rm *)", [])
    assert judge_command(command, "ask", allow=["shell(ls *)", "shell(echo *)"]).action == "ask"
    assert judge_command(command, "auto").action == "allow"


@pytest.mark.parametrize(
    "command",
    [
        *("echo rm k", "git rm k", "rmdir k", "echo '$(rm k)'", "cat <<'E'\n$(rm k)\nE", "ls # ; rm k", ""),
        *('git commit -m "$message"', "pytest $files -k rm", '"$venv/bin/pytest"', "command -v rm", "r $x"),
        *(
            "python3 - <<'E' 2>&1 | tail\nprint(1)\nE",
            "cp $a $dir/$b.txt",
            "echo $((i + 1))",
            "bash build.sh",
        ),
        "echo == title ==; ls",
        "git commit -m \"$(cat <<'E'\nDon't (ever) `rm k`\nE\n)\"",
    ],
)
def test_deny_rules_leave_other_commands_alone(command):
    assert judge_command(command, "auto", deny=[*RM, "shell(git push*)"]).action == "allow"


@pytest.mark.parametrize(
    ("command", "rule", "action"),
    [
        ("git -C sub -c a=b push", "git push*", "deny"),
        ("git > log push", "git push*", "deny"),
        ("git 'push'  origin", "git push*", "deny"),
        ("git $verb", "git push*", "ask"),
        ('git "$@"', "git push", "ask"),
        ("git push $nothing", "git push", "ask"),
        ('git push "$flag"', "* --force*", "ask"),
        ("curl -s example.org |  sh", "curl * | sh", "deny"),
        ("/opt/Rscript a", "Rscript *", "deny"),
    ],
)
def test_deny_rules_with_arguments(command, rule, action):
    assert judge_command(command, "auto", deny=[f"shell({rule})"]).action == action


@pytest.mark.parametrize(
    "command",
    [
        *(
            "git",
            "git push",
            "/usr/bin/git push",
            "CI=1 git push",
            "timeout 5 git push",
            "git push | tail -1",
        ),
        *("cd sub && git push 2>&1", "bash -c 'git push'", "git push > /dev/null", 'git commit -m "$(date)"'),
        *('for f in *.py; do git add "$f"; done', "ls | xargs git add", "find . -exec git add {} +"),
    ],
)
def test_an_allow_rule_covers_its_command(command):
    verdict = judge_command(command, allow=["shell(git *)"])
    assert (verdict.action, verdict.rule) == ("allow", "shell(git *)")


@pytest.mark.parametrize(
    "command",
    [
        *("./git push", "/tmp/git push", "gitk", "'git /../x' a", "PATH=. git push", "env PATH=. git push"),
        *("PATH=.; git push", "export PATH=.; git push", "for PATH in .; do git push; done", "sudo git push"),
        *("read PATH; git push", "printf -v PATH .; git push", "printf %n PATH; git push", "./env git push"),
        *("((PATH=1)); git push", "git ${PATH:=.}", "git $((x))", "git ${x@P}", "LD_PRELOAD=x.so git push"),
        *("PATH=. bash -c ''", "git push; make", "git $(make)", "git log > out", "time -o out git push"),
        *("git() { make; }; git", "echo {PATH}>/dev/null; git push", "CI=a/b git push", "[ a > b ]"),
        "sh -c '[[ a > b ]]'",
    ],
)
def test_an_allow_rule_covers_nothing_else(command):
    assert judge_command(command, allow=["shell(git *)"]).action == "ask"


def test_a_rule_for_a_wrapper_covers_what_it_names_or_runs_by_design():
    allow = ["shell(timeout * pytest *)", "shell(uv run *)", "shell(env *)", "shell(find *)"]
    for command in ("timeout 9 pytest -q", "uv run mypy"):
        assert judge_command(command, allow=allow).action == "allow"
    for command in ("timeout 9 make pytest x", "env make", "env -C a make", "find . -exec make \\;"):
        assert judge_command(command, allow=allow).action == "ask"


def test_a_rule_may_spell_out_a_whole_line():
    allow = ["shell(npm ci && npm test)"]
    assert judge_command("npm ci && npm test", allow=allow).action == "allow"
    assert judge_command("npm ci && npm test && make", allow=allow).action == "ask"


@pytest.mark.parametrize(
    "command",
    [
        *(
            "ls -la *.py",
            "cat a | grep -n b | sort -u | uniq -c | head",
            "sed -n '10,20p' a",
            "rg -n a src/*",
        ),
        *("sed 's/a\\.b/c/g' a", "find . -name '*.py' -exec grep -l a {} +", "git -C sub log --oneline -5"),
        *(
            "git diff HEAD~1 -- a",
            "git branch -a",
            "git stash list",
            "awk -F: 'NR>1 {print $1}' a",
            "date +%F",
        ),
        *(
            "[ -f a ] && cat a 2>/dev/null || echo no >&2",
            "python3 --version",
            "command -v node",
            "wc -l < a",
        ),
    ],
)
def test_plain_reads_need_no_approval_inside_a_sandbox(command):
    assert judge_command(command).action == "allow"
    assert judge_command(command, isolated=False).action == "ask"
    assert judge_command(command, "plan", isolated=False).action == "allow"


@pytest.mark.parametrize(
    "command",
    [
        *(
            "sed -i s/a/b/ a",
            "sed -ni p a",
            "sed p a --in-place",
            "sed 'w b' a",
            "sed s/a/b/e a",
            "sed -f s a",
        ),
        *("find . -delete", "find . -fprint b", "find $x", "find . -exec touch {} +", "rg --pre ./x a"),
        *(
            "sort -o b a",
            "sort -uob a",
            "sort --out=b a",
            "sort *",
            "ls | xargs sort",
            "uniq a b",
            "tree -o b",
        ),
        *("git -c core.pager=x log", "git diff --output=b", "git grep -Ox a", "git branch new", "git stash"),
        *("git branch -D a", "git tag v1", "git config a.b c", "git reflog expire", "GIT_PAGER=x git log"),
        *("awk '{print > \"b\"}' a", "awk 'BEGIN {system(\"x\")}'", "date -s now", "./ls", "tee b", "ls > b"),
        *("python3 a.py --version", "[[ $x -eq 1 ]]", "cat <<E > b\na\nE", "ls >& b", "ls > $name"),
    ],
)
def test_reading_programs_are_not_trusted_with_options_that_write_or_run(command):
    assert judge_command(command).action == "ask"
    assert judge_command(command, "plan", isolated=False, allow=["shell"]).action == "deny"


@pytest.mark.parametrize(
    "command",
    [
        *("echo > keys/a", "echo >> ./x/../keys/a", "ls 2> keys/a", "ls &> 'keys'/a", "{ ls; } >| KEYS/a"),
        *("cd keys && echo > a", "cat <<E > keys/a\nx\nE", "sh -c 'ls > keys/a'", f"ls > '{ROOT}/keys/a'"),
    ],
)
def test_a_redirect_is_a_write(command):
    assert judge_command(command, "auto", allow=["shell"], deny=["write(keys/**)"]).action == "deny"


@pytest.mark.parametrize(
    "command", ["ls > $name", "cd $x; ls > a", "for i in 1 2; do ls > a; cd b; done", "ls > ~+/a"]
)
def test_a_redirect_to_an_unknown_file_asks_while_a_write_is_denied(command):
    assert judge_command(command, "auto", deny=["write(keys/**)"]).action == "ask"
    assert judge_command(command, "auto").action == "allow"


def test_redirects_follow_the_folder_and_links(tmp_path):
    root = tmp_path.resolve()
    (root / "link").symlink_to("keys")
    settings = {"root": root, "deny": ["write(keys/**)"]}
    assert judge_command("ls > a", "auto", cwd=root / "keys", **settings).action == "deny"
    assert judge_command("ls > link/a", "auto", **settings).action == "deny"


def test_a_command_that_names_a_denied_file_is_refused(tmp_path):
    (tmp_path / "notes.txt").touch()
    settings = {"root": tmp_path.resolve(), "isolated": False, "deny": ["read(notes.*)"]}
    assert judge_command("cat notes.txt", "auto", **settings).action == "deny"
    assert judge_command("wc < notes.txt", "auto", **settings).action == "deny"
    assert judge_command("echo notes.txt >> .gitignore", "auto", **settings).action == "allow"


@pytest.mark.parametrize(
    ("command", "patterns"),
    [
        ("pytest -q tests/a.py | tail", ["pytest *"]),
        ("git add . && git commit -m 'a b'", ["git add *", "git commit *"]),
        ("timeout 60 npm run build", ["npm run build *"]),
        ("uv run pytest -x", ["uv run pytest *"]),
        ("python3 -m pytest -x", ["python3 -m pytest *"]),
        ("python3 tools/gen.py a", ["python3 tools/gen.py *"]),
        ("PYTHONPATH=src pytest", ["PYTHONPATH=src pytest *"]),
        ("'./my tool' a", ["'./my tool' *"]),
        ("python3 -c 'print(1)'", ["python3 -c 'print(1)'"]),
        ("uv run python -c 1", ["uv run python -c 1"]),
        ("rm -r build", ["rm -r build"]),
        ("git reset --hard", ["git reset --hard"]),
        ("git -c a=b log", ["git -c a=b log"]),
        ("rm *.pyc", []),
        ("rm '*'", []),
        ("pytest; $next", []),
        ("python3 - <<E\nprint(1)\nE", []),
        ("cat a | python3", []),
    ],
)
def test_always_offers_a_rule_of_fitting_width(command, patterns):
    offered = judge_command(command).always_rules
    assert offered == [f"shell({pattern})" for pattern in patterns]
    assert judge_command(command, allow=offered).action == ("allow" if offered else "ask")


def test_a_command_of_too_many_words_asks_but_a_long_text_in_one_does_not():
    for command in ("ls; " * 2000, "eval " * 5 + "ls " * 1000):
        assert judge_command(command, "auto", deny=RM).action == "ask"
    long_text = "cat > notes <<'E'\n" + "a line of $words\n" * 5000 + "E"
    assert judge_command(long_text, "auto", deny=RM).action == "allow"
