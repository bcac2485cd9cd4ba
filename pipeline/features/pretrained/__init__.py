"""Frame embeddings of a frozen Hugging Face encoder."""
