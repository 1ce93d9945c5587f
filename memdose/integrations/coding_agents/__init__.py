"""memdose inside Claude Code, Codex and Copilot CLI, through their hooks.

`agents` holds all that differs between them. `hook` takes an event, and ends at once if it needs
no answer. Otherwise `loop` answers it with `advice` or `checking`, or starts `learning`. `state`
is what is kept between events, and `install` adds the hooks to a project.
"""
