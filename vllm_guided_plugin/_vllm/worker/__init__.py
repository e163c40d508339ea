"""Patches for a worker, which applies masks. Without the mask table there are none."""
