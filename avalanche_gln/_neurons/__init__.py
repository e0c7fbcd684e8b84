"""Finding, watching and slowing the neurons of any PyTorch model, for ISYANA and its rivals."""
