"""Who is picked, at what CPU frequency, and with what share of the band."""
