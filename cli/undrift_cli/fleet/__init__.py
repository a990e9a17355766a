"""`--profiles` and `--regions`: one command that only reads, put to many deployments."""
