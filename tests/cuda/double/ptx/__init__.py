"""Translates nvcc's PTX to C for the double. Whatever it does not know is an error."""
