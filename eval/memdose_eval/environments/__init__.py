"""The built-in environments, and the registry that finds them and plug-ins by name."""
