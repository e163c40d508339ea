"""Follows an output through its grammar, byte by byte: for the mask cache's key, the guards and the nearest ending."""
