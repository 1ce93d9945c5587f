"""What the runs teach: readers, miners, consolidation, the library and the gateway."""
