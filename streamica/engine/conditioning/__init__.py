"""From raw samples to ones that can be learnt from. Start at `conditioner`."""
