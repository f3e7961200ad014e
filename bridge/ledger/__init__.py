"""Who used what: usage, fair share, node occupancy and advice on time limits."""
