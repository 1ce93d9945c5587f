"""How long work tells its caller where it is. The library itself prints nothing."""


class Progress:
    """Ignores everything. The command line passes one that writes to standard error."""

    def start(self, label: str, total: int | None = None) -> None:
        """Begin a stage of `total` units of work, ending the one before."""

    def advance(self, units: int = 1) -> None:
        """May be called from any thread."""

    def note(self, message: str) -> None:
        """A warning or a fact that the user should see."""


SILENT = Progress()
