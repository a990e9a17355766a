"""`undrift demo`: six faults, each played out in a sandbox of its own."""
