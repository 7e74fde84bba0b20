"""The checked steps of the proof in docs/stability-proofs.md. The searches stay outside."""
