"""What can be done with a library. Each change is one version."""
