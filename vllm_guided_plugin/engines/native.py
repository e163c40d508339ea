"""The plugin's own engine, which reads a plan's language as it is. Its masks are made in `masks`."""

from .base import Capabilities


class Native(Capabilities):
    name = "native"
    features = frozenset(["terminals", "intersection", "many searches", "recursion", "overlapping terminals"])
