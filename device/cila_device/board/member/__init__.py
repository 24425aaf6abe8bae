"""A board that is a member of its fleet by itself: its settings, its C header, and its emulator."""
