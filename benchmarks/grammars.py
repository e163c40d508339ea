"""A step's cost in grammars of real languages, against both stock engines.

"Cold" is the first program on a new grammar. "Warm" is the last, which is another program, after all the others.
A stock engine is given the same grammar, and may refuse it or the program. So there is also a small SQL grammar with
nothing but what llguidance's dialect has.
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
SMALL_SQL = r"""
start: "SELECT" value ("," value)* "FROM" NAME ("WHERE" test)? ("ORDER" "BY" value ("," value)*)? ";"
test: value COMPARISON value | test ("AND" | "OR") test | "(" test ")"
value: NAME | NUMBER | TEXT | NAME "(" value ")" | value ("+" | "*") value
COMPARISON: "=" | "<" | ">"
NAME: /[a-z_]+/
NUMBER: /[0-9]+/
TEXT: /'[^']*'/
%ignore /[ \n]+/
"""
QUERY = "SELECT {0}, {1}, round({2} * 12 + {3}), lower({1}) FROM {4} WHERE ({2} > 250 OR {0} = 'Old Town') "
QUERY += "AND {3} < 7 ORDER BY {1}, {0};"
COLUMNS = [
    "city customer price quantity orders",
    "title author_name pages year_printed books",
    "team player goals age matches",
]
GRAMMARS = LANGUAGES | {"small SQL": (SMALL_SQL, [QUERY.format(*names.split()) for names in COLUMNS])}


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
    for name, (grammar, programs) in GRAMMARS.items():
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
                print(f"{backend:9}{name:10}{result}", flush=True)
