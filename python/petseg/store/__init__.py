"""The only code that knows the files in a result's folder."""
