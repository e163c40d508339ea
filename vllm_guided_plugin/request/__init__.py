"""Finding the constraints in a request's body, or in a file that holds one."""
