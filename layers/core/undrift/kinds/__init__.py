"""What undrift guards: one module for each kind of resource, in a folder for each AWS service."""
