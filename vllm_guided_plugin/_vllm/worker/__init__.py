"""Patches for a worker, which applies masks. Without the mask table and guided drafts there are none."""
