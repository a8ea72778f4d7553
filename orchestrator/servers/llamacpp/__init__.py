"""Serves a Hugging Face model on this CPU, with a llama.cpp that is built here on first use."""
