"""Matrix products, and the sums of their partials."""
