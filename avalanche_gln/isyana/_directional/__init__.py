"""The directional rule: a rate for each direction in a layer's inputs."""
