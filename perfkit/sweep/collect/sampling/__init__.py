"""From sampled addresses to named call stacks, and to the time in each."""
