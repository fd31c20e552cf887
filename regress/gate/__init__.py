"""Did this build make it worse? The policy of gate and compare."""
