"""Arrays in, intervals out. Nothing here knows of column names, files or printing."""
