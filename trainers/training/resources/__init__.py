"""What training uses: FLOPs, memory and time."""
