"""A model's weights: finding them, reading what they need, and downloading them."""
