"""Where work runs; never what is computed."""
