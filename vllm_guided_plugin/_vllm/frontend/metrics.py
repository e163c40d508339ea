"""Prometheus series. Every label has a fixed set of values: none comes from a request."""

from prometheus_client import Counter, Gauge

REQUESTS = Counter("guided_requests", "Constrained requests that were admitted.", ["engine", "kind", "fidelity"])
REFUSALS = Counter("guided_refusals", "Constrained requests that were refused.", ["reason"])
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
        "closed_outputs": "Outputs that guided_finish steered to an end.",
    }.items()
}
