"""A grammar in plain BNF, as lark hands it over, and passes that are simplest on that form."""

from collections.abc import Callable, Hashable
from itertools import product

Symbol = Hashable
# The alternatives of each rule. A symbol that has none is a terminal.
Productions = dict[Symbol, list[tuple[Symbol, ...]]]
START = "start"


def nullable_rules(productions: Productions) -> set[Symbol]:
    return closure(productions, set(), all)


def closure(productions: Productions, found: set[Symbol], test: Callable[[list[bool]], bool]) -> set[Symbol]:
    """`found`, with every rule that has an alternative of which `all`, or `any`, symbols are in the result."""
    while fresh := {
        name
        for name, options in productions.items()
        if name not in found and any(test([symbol in found for symbol in option]) for option in options)
    }:
        found = found | fresh
    return found


def without_empty(productions: Productions) -> Productions:
    """Every rule has the same texts, but for the empty one."""
    nullable = nullable_rules(productions)

    def variants(option: tuple[Symbol, ...]) -> list[tuple[Symbol, ...]]:
        return [sum(chosen, ()) for chosen in product(*([(s,), ()] if s in nullable else [(s,)] for s in option))]

    return {
        name: list(dict.fromkeys(each for option in options for each in variants(option) if each))
        for name, options in productions.items()
    }


def with_plain_operators(productions: Productions) -> Productions:
    """`e: e "+" e | atom` as `e: e "+" atom | atom`, which has the same texts and one parse for each."""
    result = dict(productions)
    for name, options in productions.items():
        if infixes := [option for option in options if len(option) > 1 and option[0] == option[-1] == name]:
            operand, others = (name, "operand"), [o for o in options if o not in infixes and o != (name,)]
            result[name] = [(operand,), *((*option[:-1], operand) for option in infixes)]
            result[operand] = [
                (operand, *o[1:]) if o[0] == name else (*o[:-1], operand) if o[-1] == name else o for o in others
            ]
    return result


def edge_terminals(productions: Productions, index: int) -> dict[Symbol, frozenset[Symbol]]:
    """For each symbol, the terminals that it can start (`index` 0) or end (-1) with. No alternative may be empty."""
    symbols = {symbol for options in productions.values() for option in options for symbol in option}
    found = {s: frozenset() if s in productions else frozenset([s]) for s in symbols | productions.keys()}
    users: dict[Symbol, set[Symbol]] = {}
    for name, options in productions.items():
        for option in options:
            users.setdefault(option[index], set()).add(name)
    pending = list(symbols - productions.keys())
    while pending:
        for user in users.get(symbol := pending.pop(), ()):
            if not found[symbol] <= found[user]:
                found[user] |= found[symbol]
                pending.append(user)
    return found


def finite_rules(productions: Productions) -> set[Symbol]:
    """The symbols that lead to no recursion."""
    used = {name: [tuple({s for option in options for s in option})] for name, options in productions.items()}
    return closure(used, {s for (symbols,) in used.values() for s in symbols if s not in productions}, all)
