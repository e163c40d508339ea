"""The fixed limits at which a constraint is narrowed or refused, or a mask leaves a token out, each with its reason.

Those that an operator can change are in `settings`. A number that only trades speed for memory stands where it is used.
"""

from typing import Final

# Expressions.

# Compiled code recurses on the C stack, where nothing checks the depth. This many levels take under 2 MB of it.
DEEPEST_EXPRESSION: Final = 2_500

# Following an output.

# The ways from the end of one terminal to the next ones. Past this, the output fails.
MOST_EXPANSIONS: Final = 200_000
# A search for a way to make a member new, or for an ending. Past this, the token that needs it is left out.
MOST_SEARCHED_PARSES: Final = 20_000
# One walk of the vocabulary through a terminal. Past this, tokens that need further states are left out, and their text
# has to be written with shorter ones. A state that holds an intersection takes a search, and so counts for more.
MOST_WALKED_STATES: Final = 800
STATES_FOR_INTERSECTION: Final = 3
