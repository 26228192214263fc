"""Tables, sidecars and other text files."""
