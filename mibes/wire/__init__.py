"""The lines that devices send: framing, rows, signatures and ports."""
