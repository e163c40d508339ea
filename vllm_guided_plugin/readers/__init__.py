"""One reader for each kind of constraint. Each turns a user's text into the expressions of `language`."""
