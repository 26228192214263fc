"""Label images and their names in other people's formats."""
