"""The napari plugin: a thin face on the edits. `session`, `planes` and `brush` need no napari or Qt."""

__all__: list[str] = []
