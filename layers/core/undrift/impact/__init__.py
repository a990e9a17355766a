"""Reading a cluster, and what a change does to it."""
