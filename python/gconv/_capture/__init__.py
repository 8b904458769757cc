"""Traces a module into a graph of the IR, and finds out what that trace assumed."""
