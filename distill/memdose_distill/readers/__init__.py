"""Turn the logs that people's tools save into runs. `read.read_runs` is the way in."""
