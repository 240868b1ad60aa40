"""Many instances of one program at once: place them, start them together, and time them."""
