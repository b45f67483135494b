"""OpenEnv's HTTP and WebSocket protocol in front of a server, of which it is an ordinary client."""
