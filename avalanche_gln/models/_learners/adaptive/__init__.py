"""This project's own gated network. ``docs/adaptive.md`` explains it."""
