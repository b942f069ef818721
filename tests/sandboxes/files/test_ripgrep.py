import os
import sysconfig
import threading
import time
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.files import listings, ripgrep, search
from agent_tui_sandboxes.files.search import Search
from agent_tui_sandboxes.workspace import Workspace


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path.resolve() / "root"


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def grep(root, pattern, cache=None):
    return Search(Workspace(root, root), root, lambda _: False, threading.Event(), cache).grep(
        pattern, None, 0
    )


def install(folder, script):
    write(folder, {"rg": f"#!/bin/sh\n{script}\n"})
    (folder / "rg").chmod(0o755)
    return str(folder / "rg")


TEXT = "ab a\n\nB-b {a}\n(é) été à côté\n[b]\taab"
FILES = {
    "lf": TEXT + "\n",
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "nul": TEXT * 3 + "\0",
    "stray": TEXT.encode() + b"\xff\nab",
    "cut short": b"ab a\ncaf\xe9",
    "russian": "аб привет мир, как дела\nab a\n".encode("cp1251"),
    **{codec: TEXT.encode(codec) for codec in ("utf-8-sig", "cp1252", "utf-16", "utf-32")},
    **{codec: "ab a\nB-b and more\n".encode(codec) for codec in ("utf-16-le", "utf-16-be")},
    "utf-32-be": f"\ufeff{TEXT}".encode("utf-32-be"),
}
PARTS = [
    *(
        "a",
        "ab",
        "b",
        " ",
        "é",
        "аб",
        "-",
        ".",
        "|",
        "^",
        "$",
        "*",
        "+",
        "?",
        "*+",
        "+?",
        "{2}",
        "{,1}",
        "{a}",
    ),
    *(r"\w", r"\W", r"\s", r"\b", r"\B", r"\(", r"\t", r"\Z", r"\<", r"\x61", r"(a)\1", "(a|B)", "(?>a|ab)"),
    *("[^a]", "[a-b]", "[]b]", "[[b]", r"[\w-]", "[a&&b]", "[[:alpha:]]", r"[^\n]", r"[\x61]", "[à-é]"),
    *("(?=a)", "(?!a|(b))", "(?<=b)", "(?<! )", "(?P<n>b)", "(?i:b)"),
]


def test_ripgrep_changes_no_result(root):
    write(root, FILES)

    @settings(max_examples=100)
    @given(st.sampled_from(["", "(?i)"]), st.lists(st.sampled_from(PARTS), min_size=1, max_size=4))
    def check(flags, parts):
        pattern = flags + "".join(parts)
        try:
            with patch.object(search, "ripgrep_program", lambda _: None):
                expected = grep(root, pattern)
        except SandboxError:
            return
        assert grep(root, pattern) == expected

    check()


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("pattern", ["^ab", r"(?i)\bA[B]", "(?i)AB A|zzz"])
def test_each_encoding_and_line_end_is_searched(root, name, pattern):
    write(root, {name: FILES[name]})
    assert grep(root, pattern).lines[0].split(":")[2].startswith("ab")


@pytest.mark.parametrize("pattern", ["été", r"caf\w", r"(?i)\w+ AU CAFÉ", r"\b.t.\b"])
@pytest.mark.parametrize("codec", ["cp1252", "utf-16-le", "utf-16-be", "utf-32"])
def test_letters_beyond_ascii_match_in_other_encodings(root, codec, pattern):
    write(root, {"a": "first line\nen été nous allons au café du coin\n".encode(codec)})
    assert grep(root, pattern).lines == ["a:2:en été nous allons au café du coin"]


@pytest.mark.parametrize(
    "pattern", ["needle", "^needle$", r"(?i)(?<!x)[a-z]+[[:alpha:]]dle\b", r"n(e)\1dle", "{}|é|needle"]
)
def test_only_files_in_which_ripgrep_found_something_are_read(root, pattern):
    write(root, {"hay": "hay ü\r\n", "new\nline: 1": "x\nneedle\n"})
    with patch.object(search, "open_regular", wraps=search.open_regular) as opened:
        assert grep(root, pattern).lines == ["new\nline: 1:2:needle"]
    assert [call.args[1] for call in opened.call_args_list] == ["new\nline: 1"]


def test_a_match_is_found_after_many_lines_that_only_ripgrep_takes_for_one(root):
    write(root, {"a": "xneedle\n" * 1000 + "needle\n"})
    assert grep(root, "(?<!x)needle").lines == ["a:1001:needle"]


def test_ignoring_case_finds_a_dotted_capital_i(root):
    write(root, {"a": "İstanbul\n"})
    assert grep(root, "(?i)istanbul").lines == ["a:1:İstanbul"]


def test_the_order_is_kept_across_batches(root, monkeypatch):
    monkeypatch.setattr(search, "_BATCH_SIZES", (2, 3))
    names = ["y", "z", *(f"{folder}/{name}" for folder in "abc" for name in "123")]
    write(root, dict.fromkeys(reversed(names), "needle"))
    assert grep(root, "needle").lines == [f"{name}:1:needle" for name in names]


@pytest.mark.parametrize("name", ["-", "--files/a", "..a/.b", "a./b"])
def test_a_name_like_an_option_or_a_relative_path_is_only_a_name(root, name):
    write(root, {".gitignore": "ignored", "ignored": "needle", "other": "hay", name: "hay\nneedle\n"})
    with patch.object(search.Search, "_read", autospec=True, side_effect=search.Search._read) as read:
        assert grep(root, "needle").lines == [f"{name}:2:needle"]
    assert read.call_count == 1


def test_the_larger_batches_of_a_rare_pattern_still_fit_on_a_command_line(root, monkeypatch):
    monkeypatch.setattr(search, "_BATCH_SIZES", (3,))
    monkeypatch.setattr(search, "_MAX_ARGUMENTS", 5)
    write(root, {f"{number:02}/a": "needle" if number == 11 else "hay" for number in range(12)})
    with patch.object(search, "RipgrepRun", wraps=search.RipgrepRun) as runs:
        assert grep(root, "needle").lines == ["11/a:1:needle"]
    assert [len(it.args[1]) for it in runs.call_args_list if it.args[1]] == [5, 5, 2]


def test_a_config_file_has_no_effect(root, monkeypatch):
    write(root, {".ripgreprc": "--fixed-strings\n", "a": "needle"})
    monkeypatch.setenv("RIPGREP_CONFIG_PATH", str(root / ".ripgreprc"))
    assert grep(root, "ne+dle").lines == ["a:1:needle"]


def test_the_installed_copy_is_used_without_a_path(root, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert ripgrep.ripgrep_program(Workspace(root, root)) == os.path.join(sysconfig.get_path("scripts"), "rg")


def test_a_ripgrep_in_the_workspace_is_never_run(root, monkeypatch):
    install(root / "bin", f': > "{root}/ran"')
    write(root, {"a": "needle"})
    monkeypatch.setenv("PATH", str(root / "bin"))
    monkeypatch.setattr(sysconfig, "get_path", lambda _: str(root / "bin"))
    assert grep(root, "needle").lines == ["a:1:needle"]
    assert not (root / "ran").exists()


@pytest.mark.parametrize("script", ["echo no such flag >&2; exit 2", "kill -9 $$", "exit 3"])
def test_no_match_is_lost_when_ripgrep_fails(root, monkeypatch, script):
    monkeypatch.setattr(search, "ripgrep_program", lambda _: install(root.parent, script))
    write(root, {"a": "needle"})
    assert grep(root, "needle").lines == ["a:1:needle"]


def test_a_ripgrep_that_hangs_is_ended(root, monkeypatch):
    monkeypatch.setattr(search, "ripgrep_program", lambda _: install(root.parent, "exec /bin/sleep 500"))
    monkeypatch.setattr(search, "SECONDS", 0.3)
    write(root, {"a": "needle"})
    assert grep(root, "needle").timed_out


@pytest.mark.parametrize("swapped", ["sub", "sub/deep/a"])
@pytest.mark.parametrize("is_swapped_back", [False, True])
@pytest.mark.parametrize("outside", ["needle outside", "hay"])
def test_a_link_swapped_in_tells_nothing_of_its_target(root, monkeypatch, swapped, is_swapped_back, outside):
    write(root, {"sub/deep/a": "hay\nneedle inside"})
    write(root.parent, {"outside/sub/deep/a": outside})
    program = ripgrep.ripgrep_program(Workspace(root, root))
    place, aside, target = root / swapped, root.parent / "aside", root.parent / "outside" / swapped
    swap = f"PATH=/usr/bin:/bin; sleep 0.02; mv {place} {aside}; ln -s {target} {place}"
    back = f"rm {place}; mv {aside} {place}" if is_swapped_back else ""
    wrapper = install(root.parent, f'{swap}\n{program} "$@"\n{back}')
    monkeypatch.setattr(search, "ripgrep_program", lambda _: wrapper)
    assert grep(root, "needle").lines == ["sub/deep/a:2:needle inside"] * is_swapped_back


def test_a_folder_that_changes_during_the_search_costs_only_a_reading_of_its_own_files(root, monkeypatch):
    monkeypatch.setattr(search, "MAX_SEARCHED_BYTES", 20)
    write(root, {"log/a": "hay", "log/old/b": "hay", "logs/c": "hay", "src/d": "needle", "src/e": "hay " * 9})
    program = ripgrep.ripgrep_program(Workspace(root, root))
    wrapper = install(root.parent, f'/bin/sleep 0.02; : > {root}/log/new\n{program} "$@"')
    monkeypatch.setattr(search, "ripgrep_program", lambda _: wrapper)
    with patch.object(search.Search, "_read", autospec=True, side_effect=search.Search._read) as read:
        found = grep(root, "needle")
    assert (found.lines, found.too_large) == (["src/d:1:needle"], ["src/e"])
    assert [os.path.basename(it.args[1].path) for it in read.call_args_list] == ["a", "b", "d", "e"]


@pytest.fixture
def cache(monkeypatch):
    monkeypatch.setattr(listings, "is_racy", lambda _: False)
    monkeypatch.setattr(listings, "is_on_local_disk", lambda _: True)
    return listings.ListingCache()


def test_a_second_search_lists_only_the_folders_that_changed(root, cache):
    write(root, {"a/1": "needle", "b/1": "hay", "c/1": "needle", "c/2": "needle", "c/.gitignore": "1"})
    assert grep(root, "needle", cache).lines == ["a/1:1:needle", "c/2:1:needle"]
    time.sleep(0.02)  # past the tick of the folders' times
    write(root, {"a/2": "needle", "b/1": "needle", "c/.gitignore": "2"})
    with patch.object(listings, "entries_of", wraps=listings.entries_of) as listed:
        found = grep(root, "needle", cache).lines
    assert found == [f"{name}:1:needle" for name in ("a/1", "a/2", "b/1", "c/1")]
    assert listed.call_count == 1


def test_a_remembered_folder_that_became_a_link_is_not_entered(root, cache):
    write(root, {"a/b/1": "needle"})
    grep(root, "needle", cache)
    time.sleep(0.02)
    (root / "a").rename(root.parent / "outside")
    (root / "a").symlink_to(root.parent / "outside")
    assert grep(root, "needle", cache).lines == []


@pytest.mark.parametrize(("doubt", "answer"), [("is_racy", True), ("is_on_local_disk", False)])
def test_a_folder_whose_times_cannot_be_trusted_is_listed_each_time(root, cache, monkeypatch, doubt, answer):
    monkeypatch.setattr(listings, doubt, lambda _: answer)
    monkeypatch.setattr(listings, "signature_of", lambda _: (1,))
    grep(root, "needle", cache)
    write(root, {"a": "needle"})
    assert grep(root, "needle", cache).lines == ["a:1:needle"]


def test_files_that_are_too_large_are_named_as_they_grow_and_shrink(root, cache, monkeypatch):
    monkeypatch.setattr(search, "MAX_SEARCHED_BYTES", 20)
    write(root, {"a": "needle " * 9, "b": "hay", "c": "needle"})
    assert grep(root, "needle", cache).too_large == ["a"]
    write(root, {"a": "needle", "b": "hay " * 9})
    found = grep(root, "needle", cache)
    assert (found.lines, found.too_large) == (["a:1:needle", "c:1:needle"], ["b"])


def test_no_descriptor_stays_open_after_a_search_that_ends_early(root):
    write(root, {f"a/b/{number}": "needle\n" * 5 for number in range(700)})
    before = len(os.listdir("/dev/fd"))
    assert grep(root, "needle").has_more
    assert len(os.listdir("/dev/fd")) <= before
