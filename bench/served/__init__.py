"""The measurements of `serving.py`."""
