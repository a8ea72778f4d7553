"""Cases that are decided by a long manual of cross-referenced rules, after TAM (arXiv 2609.13005)."""
