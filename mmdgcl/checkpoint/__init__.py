"""Files of weights: safe reading, descriptions, published layouts and the ready models."""
