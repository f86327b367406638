"""Whatever runs many fits: the ladder, node-splitting and simulation studies."""
