"""One suite for what is stored and for jobs, run on the embedded default and on the cluster."""
