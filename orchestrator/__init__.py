"""The command line, the config, the sweep on Ray and the run store."""
