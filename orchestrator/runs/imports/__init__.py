"""Brings into a run the generations that were made elsewhere: in logs, in other runs and in exports."""
