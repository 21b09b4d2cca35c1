"""The audit trail as evidence: its chain of digests, its words and its export. `facedb.audit` writes it."""
