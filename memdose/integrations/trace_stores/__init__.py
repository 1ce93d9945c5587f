"""Fetching runs and their scores from Phoenix, Langfuse and LangSmith, for `memdose pull`.

`protocol` says what a trace store provides, and each store has a module. `pull` does the work, and
`state` keeps in the library what has been fetched.
"""
