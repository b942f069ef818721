"""Recognises the folders that a tool rebuilds, which checkpoints leave out.

A name that people also use, such as `build` or `target`, is not enough: a tool must have left its mark.
"""

import os

from .exclusions import CACHES, DEPENDENCIES, read_rules

_CACHE_TAG = b"Signature: 8a477f597d28d172789f06886806bc55"  # the Cache Directory Tagging Specification
_JAVASCRIPT = (".next", ".nuxt", ".svelte-kit", ".angular", ".turbo", ".parcel-cache", ".docusaurus")
_GRADLE = ("../build.gradle", "../build.gradle.kts", "../settings.gradle", "../settings.gradle.kts")
# Paths from the folder. One of them marks a folder of any name.
_MARKERS = ("pyvenv.cfg", "conda-meta/history", "CMakeCache.txt", "meson-info/meson-info.json")
# One of them marks a folder of this name.
_MARKERS_BY_NAME = {
    **dict.fromkeys(_JAVASCRIPT, ("../package.json",)),
    "target": (".rustc_info.json", "maven-status", "maven-archiver", "streams/$global"),
    "build": ("tmp/compileJava", "intermediates/merged_manifest", "kotlin/compileKotlin", "flutter_assets"),
    ".gradle": _GRADLE,
    ".dart_tool": ("../pubspec.yaml",),
    ".build": ("../Package.swift",),
    "Pods": ("Manifest.lock",),
    "_build": ("../mix.exs", "../dune-project"),
    "deps": ("../mix.lock",),
    "obj": ("project.assets.json",),
    "vendor": ("composer/installed.json", "modules.txt"),
    "providers": ("../../.terraform.lock.hcl",),
    ".stack-work": ("../stack.yaml",),
    "dist-newstyle": ("cache/plan.json",),
    ".zig-cache": ("../build.zig",),
    ".nox": ("../noxfile.py",),
    "htmlcov": ("status.json",),
}


def is_rebuilt(folder: str) -> bool:
    name = os.path.basename(folder)
    if name in CACHES + DEPENDENCIES or read_rules(f"{folder}/CACHEDIR.TAG").startswith(_CACHE_TAG):
        return True
    markers = (*_MARKERS, *_MARKERS_BY_NAME.get(name, ()))
    is_marked = any(os.path.lexists(f"{folder}/{marker}") for marker in markers)
    # `cmake .` and `python -m venv .` leave their marks among the sources.
    return is_marked and not any(os.path.lexists(f"{folder}/{it}") for it in (".git", "CMakeLists.txt"))
