"""What the server knows, and what it decides: who trains, how fast, and with what part of the radio."""
