"""Who may call, and what each role may do."""
