"""Follows an output through its language, byte by byte, without an engine.

The state that it reaches keys the mask cache, and carries what no grammar can: the keys that an object has used and
still owes (`ledgers`, `order`), the members that must not repeat (`memory`, `repeats`), and the nearest ending.
"""
