"""What the server counts, and the endpoint that Prometheus scrapes."""
