"""One module for each `cila bench` command, with a `register(commands)` that adds it."""
