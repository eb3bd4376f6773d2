"""What the rest of the product needs to know about each source format."""
