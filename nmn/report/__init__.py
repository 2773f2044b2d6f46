"""Results for people: tables in the terminal, and HTML pages that work offline."""
