"""What every result has, and its text, JSON, CSV, notebook and saved forms."""
