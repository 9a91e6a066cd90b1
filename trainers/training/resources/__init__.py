"""What training uses: FLOPs, memory and time, and the micro-batch that the memory allows."""
