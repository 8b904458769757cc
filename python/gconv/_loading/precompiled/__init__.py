"""Runs the machine code that Inductor built for a loaded module, when that is right."""
