"""Local training, compression, merging and evaluation. Nothing here knows of time or radio."""
