"""Gateways that learn together. Start reading at `coordinator.py`, and at `site.py` for the other end."""
