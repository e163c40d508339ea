"""`guided_scores`: how far to trust each value of an output.

A worker measures the logits around each mask (`logits`). When the output has ended, its values are found in its text
(`finder`), and each is scored from the measurements of its tokens (`tokens`, `labels`). `scorer` does that for one
output. Nothing here runs for a request that does not ask.
"""
