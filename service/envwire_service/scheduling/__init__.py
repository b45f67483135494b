"""The threads of blocking environments, their calls' order and deadlines, and replies that wait."""
