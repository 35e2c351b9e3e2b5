"""The physical truth of the radio: each link's gain at a time, and whose bits get through."""
