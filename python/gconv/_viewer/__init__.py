"""`gconv view`: a model's graphs in a browser, drawn by Model Explorer's web app."""
