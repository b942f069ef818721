"""Prepares a run's worktree, and saves its changes as a commit, a patch and a branch."""

from collections.abc import Sequence
from pathlib import Path

from agent_tui.core.engine import Engine
from agent_tui.history.checkpoint_storage import restore_last_checkpoint
from agent_tui.history.unsaved_files import keep_unlisted_files
from agent_tui.util.text import one_line
from agent_tui_sandboxes.git import kept_files, results
from agent_tui_sandboxes.git.clones import is_url
from agent_tui_sandboxes.git.host_git import GitError
from agent_tui_sandboxes.git.worktrees import BRANCH_PREFIX
from agent_tui_sessions.events import Checked, Event, ToolFinished, unwrapped

from .claims import Claim
from .thread_pool import ThreadPool
from .worktrees import LockedWorktree, find_origin

MOVED = (
    "This run goes on in a fresh worktree, {root}, with the files of its last checkpoint. Background "
    "processes are gone, and so are installed packages. Other ignored files may be missing too."
)


class RunWorktree:
    """The worktree of a claimed run."""

    def __init__(self, claim: Claim, pool: ThreadPool, locked: LockedWorktree, base: str) -> None:
        self._claim = claim
        self._pool = pool
        self._base = base
        self.locked = locked
        self.left_out: Sequence[str] = ()  # the files that the last save left out
        self.unlisted: set[str] = set()  # ignored and secret files, which no step names as changed
        self.workspace = locked.workspace(".")

    @classmethod
    async def find(cls, claim: Claim, pool: ThreadPool) -> "RunWorktree":
        """Finds the run's repository and base commit, and locks its folder.

        The caller must park or remove `locked`.
        """
        run = pool.do_unthrottled if is_url(claim.spec.repository) else pool.do
        origin, base = await run(find_origin, claim.spec, claim.base)
        claim.write(base_commit=base)
        return cls(claim, pool, await pool.do(LockedWorktree, claim.id, claim.attempt, origin), base)

    async def prepare(self, pack: bytes) -> list[str]:
        """Reuses the parked worktree, or rebuilds it from the last checkpoint.

        Returns notes for the model.
        """
        claim, locked = self._claim, self.locked
        is_parked = locked.is_parked
        locked.occupy()
        notes = [] if is_parked else await self._rebuild(pack)
        self.workspace = locked.workspace(claim.spec.start)
        return notes

    async def _rebuild(self, pack: bytes) -> list[str]:
        claim, locked = self._claim, self.locked
        await self._pool.do(results.unpack, locked.worktree.origin, pack)
        notes = await self._pool.do(locked.create, claim.head or self._base, claim.spec.repository)
        if not claim.store.has(claim.id):
            return notes
        notes.append(MOVED.format(root=locked.worktree.root))
        await self._pool.do(kept_files.put_back, claim.store.unsaved_folder(claim.id), locked.worktree.root)
        async with self._pool.limit:
            lacking = await restore_last_checkpoint(claim.store, claim.id, self.workspace)
        if lacking:
            notes.append(f"These files could not be brought along: {one_line(', '.join(lacking), 2000)}")
        return notes

    async def save(self, engine: Engine, is_final: bool) -> str | None:
        """Saves the work in the ledger, and if `is_final` on a branch.

        Returns why no branch could be made.
        """
        claim, spec = self._claim, self._claim.spec
        work = await self._pool.do(self._gather, engine, is_final)
        self.left_out = work.left_out
        if not (is_final and spec.make_branch) or is_url(spec.repository) or work.commit == self._base:
            claim.save_work(work, work.commit if is_final else work.head)
            return None
        # The second name is used if someone has checked out the first branch, or added to it.
        names = [claim.branch or BRANCH_PREFIX + claim.id, f"{BRANCH_PREFIX}{claim.id}-{claim.attempt}"]
        # Read before saving, so that a host which stalls after the save cannot overwrite later work.
        found = await self._pool.do(self._branches, names)
        claim.save_work(work, work.commit)
        try:
            claim.write(branch=await self._pool.do(self._deliver, work, found))
        except GitError as error:
            return f"Its patch is saved, but no branch could be made. {error}"
        return None

    def _gather(self, engine: Engine, is_final: bool) -> results.WorktreeResult:
        message = f"{one_line(self._claim.spec.title, 72)}\n\nMade by agent-tui in run {self._claim.id}.\n"
        events = [unwrapped(event) for event in list(engine.state.log)]
        changed = {it.path for event in events if isinstance(event, ToolFinished) for it in event.changes}
        self.unlisted = keep_unlisted_files(engine) if is_final else set()
        unwanted = _written_by_checks(engine, events) - changed
        return results.collect_result(
            self.locked.worktree,
            self._base,
            message,
            changed | self.unlisted,
            unwanted,
            engine.redactor,
        )

    def _branches(self, names: Sequence[str]) -> dict[str, str | None]:
        with results.git_in(Path(self._claim.spec.repository)) as git:
            return {name: git.commit_id(f"refs/heads/{name}") for name in names}

    def _deliver(self, work: results.WorktreeResult, found: dict[str, str | None]) -> str | None:
        checkout = Path(self._claim.spec.repository)
        if checkout != self.locked.worktree.origin:
            results.unpack(checkout, work.pack)
        free = (
            name for name, now in found.items() if results.advance_branch(checkout, name, work.commit, now)
        )
        return next(free, None)


def _written_by_checks(engine: Engine, events: Sequence[Event]) -> set[str]:
    """The files that the check command wrote, such as reports. They are not part of the work."""
    trees = engine.checkpoints.trees
    return {
        difference.path
        for event in events
        if isinstance(event, Checked) and event.before and event.after
        for part in (event.authorship.parts if event.authorship else [(event.before, event.after)])
        for difference in trees.differences(*part)
    }
