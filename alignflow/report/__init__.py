"""One self-contained page that says what a model found."""
