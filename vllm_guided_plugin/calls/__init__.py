"""Tool calls as each family of models writes them.

A family's wire format is described once, in `families`. `tags` makes the constraint from that description, and `reader`
reads the output by it, so the two cannot disagree.
"""
