"""Belt position, one decision per item and the plan of pulses. Pure: no I/O."""
