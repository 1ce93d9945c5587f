"""Episodes on a Ray cluster. The nodes hold worlds and commands; the driver keeps the books."""
