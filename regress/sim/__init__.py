"""The gfx1250 simulator."""
