"""What the trainer adapters share. Nothing here imports a trainer."""
