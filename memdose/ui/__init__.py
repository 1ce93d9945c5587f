"""The review page that `memdose ui` serves.

`server` guards and serves it, `pages` reads the library, and `actions` changes the library through
the operations that the commands use. The pages are Jinja templates. One small script adds the
keyboard shortcuts, and nothing is built or fetched.
"""
