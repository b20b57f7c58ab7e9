"""When and how the next model is solved."""
