"""The command line.

`main` is the entry point, `options` holds the options that commands share, and `console` does the
printing. Every other module holds the commands for one job, and is one section of `memdose --help`.

To add a command, write a function with `@app.command()` in the module for its job:

- Its last two parameters are `library: LibraryDir = DEFAULT_LIBRARY` and `as_json: AsJson = False`.
- Its docstring is its help. Keep the first paragraph to one line of at most 66 characters.
- It imports what does the work inside its body, because every command loads every module here.
- Its flags can be set in `memdose.toml` with no further code.

Then run `python scripts/cli_reference.py`, which writes the command reference.
"""
