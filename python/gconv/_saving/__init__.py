"""`gconv.save`."""
