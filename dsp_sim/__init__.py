"""The cycle-counting simulator."""
