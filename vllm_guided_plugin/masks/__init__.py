"""The native engine: masks put together from tables that all plans share.

A terminal splits the tokens that reach it. Those that stop inside it are context-independent: they are allowed whatever
comes next. Those that cross its end are context-dependent, and what is left of them goes to the next terminals. This is
the split of XGrammar (Dong and others, 2024), made lazily.

`automaton` finds a terminal's split by one walk of the token `trie`, `tables` keeps it, `assembler` follows the
remainders from terminal to terminal, and `repeats` takes out what an output has seen. `docs/architecture.md` works
through one mask.
"""
