"""Many instances of one program at once: seat them, start them together, and time them."""
