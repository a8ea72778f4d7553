"""The functions that `import stepsweep` offers. A command only parses, calls one of them and prints."""
