"""Patches for the process that takes requests: an API server, or the program that holds an offline `LLM`."""
