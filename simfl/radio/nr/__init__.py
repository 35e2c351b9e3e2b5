"""The 5G NR uplink, slot by slot."""
