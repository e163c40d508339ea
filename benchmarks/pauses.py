"""How long a full garbage collection holds the scheduler once the mask cache is full."""

import gc
import json
import random
import time

import _traffic
from _stack import Stack

if __name__ == "__main__":
    stack, rng = Stack("plugin"), random.Random(0)
    while not stack.manager.masker.budget.evictions:
        schema = _traffic.schema(rng)
        for _ in range(5):
            assert stack.allows(stack.open(json=schema), json.dumps(_traffic.instance(schema, rng)))
    started = time.perf_counter()
    gc.collect()
    print(f"{stack.manager.masker.budget.used >> 20} MB cached: {1e3 * (time.perf_counter() - started):.0f} ms")
