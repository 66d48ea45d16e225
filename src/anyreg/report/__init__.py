"""Plain result columns to text, HTML, JSON, CSV and plots."""
