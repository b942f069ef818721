"""A tool whose name and JSON schema are known only at run time."""

from typing import Any, ClassVar, Self, cast

from .base import Tool


class RuntimeTool(Tool):
    """The base of MCP and custom tools.

    Subclass it with `prepare` and `run`, which read `arguments`. Then call `define` for each tool.
    """

    on_demand = True
    input_schema: ClassVar[dict[str, Any]]

    arguments: dict[str, Any]

    @classmethod
    def define(cls, name: str, description: str, schema: dict[str, Any], **class_values: Any) -> type[Self]:
        """Makes a tool class for `Registry.add`. `class_values` set class variables, such as `read_only`."""
        tool = type(cls.__name__, (cls,), {"__doc__": description, "__module__": cls.__module__})
        # Providers want both keys, even of a tool without arguments.
        whole = {"type": "object", "properties": {}} | schema
        for key, value in {"tool_name": name, "input_schema": whole, **class_values}.items():
            setattr(tool, key, value)
        return cast(type[Self], tool)

    @classmethod
    def from_arguments(cls, *candidates: dict[str, Any]) -> Self:
        """Builds a call from the first set of arguments that fits the schema.

        Raises ValueError if none does.
        """
        from .json_schema import mismatches  # jsonschema is slow to import

        for arguments in candidates:
            if not (problems := mismatches(cls.input_schema, arguments)):
                return cls(arguments=arguments)
        raise ValueError("Wrong arguments. " + "; ".join(problems))
