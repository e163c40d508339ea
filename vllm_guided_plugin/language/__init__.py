"""The one representation that every constraint is read into, and that every engine is printed from."""
