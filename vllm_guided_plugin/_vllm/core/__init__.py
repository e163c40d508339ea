"""Patches for the engine core, whose scheduler asks for masks and accepts tokens."""
