"""The HTTP interface. Routes are thin: a worker parses each body and encodes each reply."""
