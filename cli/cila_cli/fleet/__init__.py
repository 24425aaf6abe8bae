"""The parts of `cila fleet`: its groups of verbs, and their results as text."""
