"""The tables of a scenario. Each key's default is its value in the `default` preset."""
