"""The state of the cell: the devices' hardware, who is there, and their links to the server."""
