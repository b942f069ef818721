"""The tools that are declared only to the models that were trained on them."""

import re

_PATCH_MODELS = re.compile(r"(?<![a-z0-9])(gpt-(4\.1|[5-9](?!\d)|oss)|codex|o[3-9](?![a-z0-9]))")


def extra_tools(model: str) -> list[str]:
    return ["apply_patch"] if _PATCH_MODELS.search(model.lower()) else []
