"""The saved file, its schema and its migrations. Nothing here knows a model."""
