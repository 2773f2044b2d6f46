"""The Jinja templates of the pages."""
