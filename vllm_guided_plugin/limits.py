"""The fixed limits at which a constraint is narrowed or refused, or a mask leaves a token out, each with its reason.

Those that an operator can change are in `settings`. A number that only trades speed for memory stands where it is used.
"""

from typing import Final

# Conventions, so that a model which loops comes to an end.

# A run of whitespace between two tokens, and the blank lines between two lines of an indented grammar.
MOST_WHITESPACE: Final = 64
MOST_BLANK_LINES: Final = 8
# Far more than a double holds.
MOST_DECIMALS: Final = 100
# With a two-digit exponent on top, this many digits still make a finite double.
MOST_WHOLE_DIGITS: Final = 200
# In a mantissa that only an exponent can make valid.
MOST_MANTISSA_DECIMALS: Final = 24
# No context is longer, so a larger count is as good as none at all for the model, and as this one for us.
MOST_ITEMS: Final = 2**20

# Expressions. Past these, a constraint is refused.

# Compiled code recurses on the C stack, where nothing checks the depth. This many levels take under 2 MB of it.
DEEPEST_EXPRESSION: Final = 2_500
# The other engines follow a terminal by recursion, on threads with small stacks.
DEEPEST_TERMINAL: Final = 1_000
# Uncompiled, the recognizer has to stay within Python's limit on recursion. A deeper terminal needs another engine.
DEEPEST_FOR_RECOGNIZER: Final = 250
# A search for a text of an expression, and the work of writing an automaton as one.
MOST_SEARCHED_STATES: Final = 30_000
# The nodes that the next characters of one intersection make. Up to these, a mask takes a fifth of a second at most.
# Beside a length, each state of a walk takes a search of its own, where otherwise one search does for many.
MOST_INTERSECTION_NODES: Final = 3_000
MOST_INTERSECTION_NODES_BESIDE_A_LENGTH: Final = 750
# The index of this many characters takes about a second to build, and 40 MB.
LONGEST_SOURCE: Final = 2_000_000

# JSON Schema, where each of these can grow exponentially. Past them, a schema is narrowed or refused.

# The alternatives for one value.
MOST_SHAPES: Final = 128
# The conditions on one object's keys, after and before those that follow from others are taken out.
MOST_CLAUSES: Final = 64
MOST_CLAUSES_TRIED: Final = 500
# A search for the keys that meet them.
MOST_CLAUSE_STEPS: Final = 2_000
# The sets of branches that `unevaluatedProperties` and `unevaluatedItems` have to tell apart.
MOST_EVALUATED_SUBSETS: Final = 128
# The kinds of free keys, by the patterns that they match.
MOST_KEY_REGIONS: Final = 64
# The keys that closed objects take over from each other, in all the branches of one choice together.
MOST_SHARED_KEYS: Final = 2_000
# The counts of an array's items and of its `contains`.
MOST_ARRAY_STATES: Final = 2_000
# The remainders of a `multipleOf`, within its bounds.
MOST_MULTIPLE_STATES: Final = 500
# The keywords that a tool which is not strict may lose, each of which takes another compile.
MOST_TOOL_REPAIRS: Final = 100

# Regexes and grammars.

# A backreference copies its regex for each value of the group. Past these, only the shortest values are kept.
MOST_REFERENCED_VALUES: Final = 256
MOST_REFERENCED_CHARACTERS: Final = 600
MOST_BACKREFERENCE_COPIES: Final = 2_048
# In a terminal, each value adds states to one automaton.
MOST_REFERENCED_VALUES_IN_TERMINAL: Final = 32
# The automaton that runs look-arounds, and what it has to know of the text before. Past these, a regex is refused.
MOST_LOOK_AROUND_STATES: Final = 3_000
MOST_LOOK_BEHIND_CONTEXTS: Final = 64
# To find out how one terminal can run into another.
MOST_TERMINAL_PAIR_STATES: Final = 5_000
# With more, it is taken for granted that some terminals run together, and that whitespace is there to separate them.
MOST_TERMINALS_OF_SMALL_GRAMMAR: Final = 30
# Each level is a copy of the grammar's blocks.
DEEPEST_INDENTATION: Final = 10

# Other projects' engines. Past these, they are passed over or get a narrower grammar.

# llguidance numbers its symbols with 16 bits, which a larger grammar than this may use up.
MOST_LLGUIDANCE_SYMBOLS: Final = 100_000
# xgrammar gets an intersection as a rule for each state, and some counts as a rule for each repetition.
MOST_XGRAMMAR_STATES: Final = 6_000
MOST_XGRAMMAR_RULES: Final = 40_000
# Building outlines-core's index visits every token in every state.
MOST_OUTLINES_TOKEN_VISITS: Final = 200_000_000
LONGEST_OUTLINES_REGEX: Final = 1_000_000

# Following an output.

# The ways from the end of one terminal to the next ones. Past this, the output fails.
MOST_EXPANSIONS: Final = 200_000
# A search for a way to make a member new, or for an ending. Past this, the token that needs it is left out.
MOST_SEARCHED_PARSES: Final = 20_000
# One walk of the vocabulary through a terminal. Past this, tokens that need further states are left out, and their text
# has to be written with shorter ones. A state that holds an intersection takes a search, and so counts for more.
MOST_WALKED_STATES: Final = 800
STATES_FOR_INTERSECTION: Final = 3

# `guided_scores`, for one output.

# A pass is a request for one token, whose prompt the prefix cache mostly has.
MOST_PASSES: Final = 32
# For all its values. A long array of a large enum would take gigabytes otherwise.
MOST_LABELS: Final = 50_000
