"""What the runtime has to know about a language, worked out where that holds up no batch."""

from ..constraint import Constraint
from ..errors import ConstraintError
from ..language.nodes import Node, Scope
from ..language.reading import Language, Passthrough
from ..language.unordered import UnorderedGroup
from ..limits import DEEPEST_FOR_RECOGNIZER, DEEPEST_TERMINAL
from ..plan import Traits
from ..recognizer.endings import Endings
from ..recognizer.grammars import recognizer_for
from ..vocabulary import Vocabulary

# Past this many possible keys, no token is long enough to use up the last one by itself.
_FEW_KEYS = 4


def traits_of(
    language: Language, order: list[Node], constraint: Constraint, vocabulary: Vocabulary, *, has_quotes: bool
) -> Traits:
    """`order` is the `walk` of the language."""
    root, view, is_greedy, *_ = language
    if isinstance(root, Passthrough):
        return Traits(view)
    depth = max([node.depth for node in order if node.regular], default=0)
    if depth > DEEPEST_TERMINAL:
        raise ConstraintError("limit", f"a terminal is nested more than {DEEPEST_TERMINAL} deep once written out")
    scopes = [node for node in order if type(node) is Scope]
    groups = [node for node in order if type(node) is UnorderedGroup]
    is_grammar = constraint.kind == "grammar" and not root.regular
    traits = Traits(
        view,
        has_recognizer=depth <= DEEPEST_FOR_RECOGNIZER or bool(scopes or groups),
        has_guards=bool(scopes),
        can_run_out=any(scope.room <= _FEW_KEYS if scope.keyed else scope.room < Scope.ENDLESS for scope in scopes),
        needs_native=bool(scopes or groups or has_quotes),
        has_markup=language.has_markup,
        is_grammar=is_grammar,
        is_greedy=is_greedy,
    )
    if not (constraint.close and traits.has_recognizer):
        return traits
    recognizer = recognizer_for(root, vocabulary.longest, traits)
    ending = Endings(recognizer, vocabulary.view(view)).text(recognizer.start())
    tokens = None if ending is None else vocabulary.view(view).fewest_tokens(ending)
    return traits._replace(fewest_tokens=None if tokens is None else len(tokens))
