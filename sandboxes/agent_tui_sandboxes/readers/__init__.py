"""Reads PDFs, Office files, notebooks and images for the model."""
