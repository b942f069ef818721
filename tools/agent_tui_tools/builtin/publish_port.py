"""The `publish_port` tool: lets the user's browser reach a server in the sandbox."""

from pydantic import Field

from agent_tui_sandboxes.needs import Need

from ..base import Context, Prepared, Result, Tool


class PublishPort(Tool):
    """Ask to open a sandbox server to the user's browser. Your own commands reach it without this."""

    tool_name = "publish_port"
    read_only = True
    on_demand = True

    port: int = Field(ge=1, le=65535)

    async def prepare(self, context: Context) -> Prepared:
        need = Need("confirm", f"opening the sandbox's port {self.port} on this machine's loopback")
        return Prepared(f"port {self.port}", [need] if context.publish else [])

    async def run(self, context: Context, prepared: Prepared) -> Result:
        # Without a sandbox, the server is on the user's machine already.
        port = await context.publish(self.port) if context.publish else self.port
        return Result(f"The user can reach it at http://127.0.0.1:{port} while this session is open.")
