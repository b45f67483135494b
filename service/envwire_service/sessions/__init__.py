"""Sessions: the table that holds them, and all that happens to one."""
