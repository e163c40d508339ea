"""Prometheus series. Every label has a fixed set of values: none comes from a request."""

from typing import Any

from prometheus_client import Counter, Gauge, Histogram

REQUESTS = Counter("guided_requests", "Constrained requests that were admitted.", ["engine", "kind", "fidelity"])
REFUSALS = Counter("guided_refusals", "Constrained requests that were refused.", ["reason"])
CUT_OUTPUTS = Counter("guided_cut_outputs", "Constrained outputs that ended before they were whole.")
LABEL_PASSES = Counter("guided_label_passes", "Requests for one token that guided_scores made to score labels.")
CACHE_BYTES = Gauge("guided_cache_bytes", "Estimated size of a cache.", ["cache"], multiprocess_mode="livemostrecent")
# Counted where the work is done, and collected when /metrics is read.
TOTALS = {
    name: Counter(f"guided_{name}", about)
    for name, about in {
        "plans": "Constraints that were planned, not found in the cache.",
        "planning_seconds": "Time from the start of planning to its result.",
        "helper_restarts": "Helper processes that were killed or died, and were replaced.",
        "mask_seconds": "Time that the scheduler spent on masks.",
        "mask_cache_hits": "Masks that needed no engine.",
        "mask_cache_misses": "Masks that an engine computed.",
        "mask_cache_flushes": "Times that a plan's masks were evicted to keep within the cap.",
        "engine_switches": "Sequences that moved to another engine in mid-output.",
        "failures": "Sequences that ended with an error in mid-output.",
        "draft_steps": "Steps that were scheduled under the speculative method guided.",
        "draft_waits": "Those of them that waited for the step before, to get better drafts.",
        "closed_outputs": "Outputs that guided_finish steered to an end.",
        "looping_outputs": "Constrained outputs that were led out of a loop, or were cut in one.",
    }.items()
}
_REQUEST_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20)
_STEP_BUCKETS = (0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1)
HISTOGRAMS = {
    name: Histogram(f"guided_{name}", about, buckets=buckets)
    for name, (about, buckets) in {
        "plan_duration_seconds": ("Time to plan one constraint that was not in the cache.", _REQUEST_BUCKETS),
        "first_mask_seconds": ("Time from a request's arrival until it can be given masks.", _REQUEST_BUCKETS),
        "step_mask_seconds": ("Time that the scheduler spent on the masks of one step.", _STEP_BUCKETS),
    }.items()
}


def record(totals: dict[str, Any]) -> None:
    """Each value is an amount for a counter, or a list of times for a histogram."""
    for name, value in totals.items():
        if name in TOTALS:
            TOTALS[name].inc(value)
        else:
            for seconds in value:
                HISTOGRAMS[name].observe(seconds)
