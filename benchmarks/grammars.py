"""A step's cost in grammars of real languages, against both stock engines.

"Cold" is the first program on a new grammar. "Warm" is the last, which is another program, after all the others.
Only the plugin reads indentation, and stock llguidance's own dialect of Lark has no templates.
"""

import json
import statistics
import sys
import time
from pathlib import Path

from _stack import Stack, in_own_process

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from programs import LANGUAGES

BACKENDS = ("guidance", "xgrammar", "plugin")
_PATIENCE_SECONDS = 30


def step_times(stack, grammar, program):
    request, times = stack.open(grammar=grammar), []
    for token in stack.tokens(program):
        started = time.perf_counter()
        if not stack.step(request, token):
            raise ValueError("rejects the program")
        times.append(1e3 * (time.perf_counter() - started))
        if sum(times) > 1e3 * _PATIENCE_SECONDS:
            break
    return times


def measure(backend):
    stack, results = Stack(backend), {}
    for name, (grammar, programs) in LANGUAGES.items():
        try:
            cold, *_, warm, again = (step_times(stack, grammar, program) for program in [*programs, programs[0]])
            means = map(statistics.mean, (cold, warm, again))
            results[name] = "cold {:.2f} ms, warm {:.2f}, the first again {:.3f}; worst {:.0f}".format(
                *means, max(cold + warm)
            )
        except Exception as error:
            results[name] = f"fails: {' '.join(str(error).split())[:100]}"
    return results


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(measure(sys.argv[1])))
    else:
        for backend in BACKENDS:
            for name, result in in_own_process(__file__, backend).items():
                print(f"{backend:9}{name:8}{result}", flush=True)
