"""`gconv.Session`, which runs a model on gconv's own runtime. It does not need torch."""
