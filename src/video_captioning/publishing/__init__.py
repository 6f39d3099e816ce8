"""Laying out a model and its demo as Hugging Face Hub repositories, and uploading them."""
