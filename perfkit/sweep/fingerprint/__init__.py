"""What must stay the same for runs to belong in one study."""
