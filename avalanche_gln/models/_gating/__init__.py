"""The gatings. Each file holds one's public settings and the router that carries it out."""
