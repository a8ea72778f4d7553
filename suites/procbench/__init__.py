"""ProcBench: 23 small procedures on strings, lists and integers (Fujisawa and others, arXiv 2410.03117)."""
