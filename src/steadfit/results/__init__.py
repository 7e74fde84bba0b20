"""Row verdicts, findings, and the saved model."""
