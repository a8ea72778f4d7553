"""The language of workflow and runbook files: documents, expressions, typed inputs, steps and cases."""
