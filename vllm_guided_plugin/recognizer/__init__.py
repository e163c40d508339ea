"""The recognizer: a parser that follows an output through its language, byte by byte, and builds no tree.

Its state keys the mask cache, and carries what no grammar can: the keys that an object has used and still owes
(`objects`), and the members that must not repeat (`scopes`, `seen`). `endings` finds the shortest way to finish.
"""
