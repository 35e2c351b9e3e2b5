"""What a run leaves behind: its tables, and the folder that stores them."""
