"""The `git_commit` tool: commits named paths, with the user's approval."""

import shlex
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from agent_tui_sandboxes.needs import Need

from ..base import Context, Display, Prepared, Result, Tool, ToolError

if TYPE_CHECKING:
    from agent_tui_sandboxes.git.commit import CommitPlan


class GitCommit(Tool):
    """Commit the named paths as they are now, once the user approves. Runs the repository's commit hooks."""

    tool_name = "git_commit"
    on_demand = True
    tool_display = Display(kind="execute")

    message: str = Field(pattern=r"^\s*[^\s\x00][^\x00]*$", max_length=20_000)
    paths: list[Annotated[str, Field(pattern=r"^[^\x00]+$")]] = Field(
        min_length=1, description="Files or folders, from the repository's root"
    )
    branch: str | None = Field(
        default=None, pattern=r"^[^\x00]*$", description="A new branch to create and commit on"
    )

    async def prepare(self, context: Context) -> Prepared:
        committer = context.committer
        plan = await committer.plan(self.paths, self.message, self.branch)
        subject = plan.message.splitlines()[0]
        # A committed file can be read back with `git show`, so rules against reading it apply.
        needs = [Need("confirm", f"commit on {plan.branch}"), *(Need("read", file) for file in plan.files)]
        if not committer.sandbox.isolated:
            root = committer.workspace.root
            needs += [Need("shell", shlex.quote(str(hook)), root) for hook in plan.hooks.values()]
        hashes = {file: await context.files.fingerprint(file) for file in plan.plain_files}
        return Prepared(subject, needs, diff=plan.diff, command=_describe(plan), hashes=hashes, payload=plan)

    async def run(self, context: Context, prepared: Prepared) -> Result:
        if not context.files.capabilities.writes(context.committer.workspace.root):
            raise ToolError("Nothing was committed: the workspace is read-only in this mode.")
        return Result(await context.committer.commit(prepared.payload, context.emit))


def _describe(plan: "CommitPlan") -> str:
    """The commit as the commands that would make it, which is how an approval shows it."""
    lines = [f"git switch -c {shlex.quote(plan.new_branch)}"] if plan.new_branch else []
    lines.append(shlex.join(["git", "commit", "-m", plan.message.strip(), "--", *plan.files]))
    hooks = f"; runs the hooks {', '.join(plan.hooks)}" if plan.hooks else ""
    lines.append(f"# on {plan.branch}, as {plan.identity['GIT_AUTHOR_NAME']}{hooks}")
    return "\n".join(lines)
