"""Run folders and their manifests, the gate, publishing, rollback and retention."""
