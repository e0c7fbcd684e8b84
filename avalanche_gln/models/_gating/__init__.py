"""How a context picks a region. Each gating holds public settings, and its router the gates."""
